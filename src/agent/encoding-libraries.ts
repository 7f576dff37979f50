// Loaded on first use: the tables are large, and most repositories never need them.
export { detect } from 'chardet';
export { default as iconv } from 'iconv-lite';
