// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are other languages' placeholders
import { generateKeyPairSync } from 'node:crypto';
import { expect, test } from 'vitest';
import {
  bullets,
  code,
  fenced,
  link,
  mask,
  md,
  plain,
  prose,
  rememberSecret,
  fit as shortened,
  table,
  title,
} from '../../../src/core/text/outgoing';
import { hidden, maskAll, secretsIn, valuesToNote } from '../../../src/core/text/secrets';
import { SECRET_FORMS } from '../../support/secret-forms';

// Every value is put together here, so that no scanner takes this file for a leak.
const fake = (length) => 'Zq7Kx2'.repeat(40).slice(0, length);
const jwt = `eyJ${fake(20)}.eyJ${fake(30)}.${fake(40)}`;

const SECRETS = [
  ...['ghp', 'gho', 'ghu', 'ghs', 'ghr'].map((prefix) => `${prefix}_${fake(36)}`),
  `ghs_12345_${jwt}`,
  `github_pat_${fake(22)}_${fake(59)}`,
  jwt,
  `DefaultEndpointsProtocol=https;AccountName=a;AccountKey=${fake(86)}==;EndpointSuffix=core.windows.net`,
  `Endpoint=sb://a.test/;SharedAccessKeyName=root;SharedAccessKey=${fake(43)}=`,
  `Server=db.test;User ID=app;Password=${fake(9)}!;`,
  `https://a.test/c?sv=2024-11-04&sig=${fake(40)}%3D&sp=r`,
  `https://a.test/api/run?code=${fake(54)}==`,
  `abc8Q~${fake(34)}`,
  `api-key: ${fake(32)}`,
  `sk-proj-${fake(60)}`,
  `sk-ant-api03-${fake(90)}`,
  `aws_secret_access_key = ${fake(40)}`,
  `xoxb-1234-5678-${fake(24)}`,
  `npm_${fake(36)}`,
  `shpat_${fake(32)}`,
  `https://hooks.slack.com/services/T0/B0/${fake(24)}`,
  `https://a.webhook.office.com/webhookb2/1@2/IncomingWebhook/${fake(32)}/3`,
  `https://discord.com/api/webhooks/1/${fake(60)}`,
  `postgres://app:p@${fake(8)}@db.test/app`,
  `redis://:${fake(8)}@cache.test`,
  `Authorization: Bearer ${fake(30)}`,
  `-----BEGIN RSA PRIVATE KEY-----\n${fake(64)}\n${fake(64)}\n-----END RSA PRIVATE KEY-----`,
  `-----BEGIN PRIVATE KEY-----\\n${fake(64)}\\n${fake(30)}`,
];

test.each(SECRETS)('every outlet masks %s', (secret) => {
  const text = `Request failed: ${secret} was refused`;
  const outlets = [
    mask,
    plain,
    title,
    prose,
    code,
    fenced,
    (t) => md`${t}`,
    (t) => bullets([t]),
    (t) => shortened(t, 500),
  ];
  for (const outlet of [...outlets, (t) => table([t], [[t]]), (t) => link(t, `https://a.test/?q=${t}`)]) {
    const sent = String(outlet(text));
    expect(sent).not.toContain(fake(6));
    expect(sent).toContain('redacted');
    expect(sent).toContain('was refused');
  }
});

test('an AWS key id is masked', () => {
  expect(mask(`id AKIA${'Q7'.repeat(8)}.`)).toBe('id [redacted].');
});

test('a secret is found behind colours, invisible characters and entities', () => {
  expect(plain(`ghp_\x1b[1m${fake(36)}`)).toBe('[redacted]');
  expect(title(`ghp_\u200b${fake(36)}`)).toBe('[redacted]');
  expect(String(prose(`ghp&#95;${fake(36)}`))).not.toContain(fake(6));
});

test("the deployment's own secrets are masked in each form that an error may quote", () => {
  const key = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
  for (const value of ['open "sesame" now', key, '', 'on', undefined]) rememberSecret(value);
  expect(mask('open "sesame" now, open \\"sesame\\" now, open%20%22sesame%22%20now')).toBe(
    '[redacted], [redacted], [redacted]',
  );
  expect(mask(`on line ${key.split('\n')[1]}`)).toBe('on line [redacted]');
});

test.each([
  `commit ${'0a1b'.repeat(10)} on task-management-for-the-whole-team`,
  'const apiKey = process.env.OPENAI_API_KEY; const password = readPassword();',
  'http://localhost:7071/api/runs and ssh://git@github.com/o/r',
  'Bearer authentication uses ghp_ tokens',
  `2 files\tsecret\t2020-07-30T15:24:28Z, "key": "Linux-node-${'958aff96db2d'.repeat(3)}", Pass %[1]s--slurp%[1]s to`,
  `https://contoso-platform-engineering@dev.azure.com/contoso and https://${'0a1b'.repeat(8)}@o1.ingest.sentry.io/2`,
  'password:\n  secretKeyRef:\n    name: db\ntoken: &token ${TOKEN}\nTests that pass: 12345/12400',
  'new NetworkCredential("shop", "password"); auth=("user", "your-api-key")',
  'postgres://app:${DB_PASSWORD}@db/app, amqp://user:pass@host, mysql://app:%s@db and redis://:<password>@cache',
  'Server=db;Password={password};Pwd=$(SqlPassword);Secret=%SECRET%;AccountKey={0};Password=@password;',
  '"Server=db;Password=" + password + ";Encrypt=true"',
  'api_key = load_api_key_from_vault_v2()',
  'client_secret = settings.oauth2_client_secret_v2',
  'connect(password=password1, token=args.token, secret=b64Secret)',
  'password: string; token: Uint8Array; apiKey?: Secret<string>; password: hashedPassword',
  'self.password = sha256(password2) if password == other2024 else None',
  'const token = tokens?.[0]; const pwd = process.cwd(); PWD=/home/shop/app',
  'password: ${{ secrets.DB_PASSWORD }}\ntoken: "{{ vault_token }}"\nsecret: !Ref DbSecret\nkey: #{ApiKey}#',
  'DB_PASSWORD=$DB_PASSWORD\nAPI_KEY=your-api-key-here\nSMTP_PASSWORD=changeme\nTOKEN=\nSECRET=********',
  `GITHUB_TOKEN=ghp_${'x'.repeat(36)}`,
  '<password>${env.MAVEN_PASSWORD}</password> <add key="SmtpPassword" value=""/> <input type="password" value="{{x}}">',
  'Password=@Microsoft.KeyVault(SecretUri=https://shop.vault.azure.net/secrets/db/)',
  '{ "password": "Mot de passe", "confirmPassword": "Passwort", "token": "string", "jsonwebtoken": "^9.0.2" }',
  "fetch(url, { credentials: 'same-origin' }); const PASSWORD_FIELD = 'j_password'; secret: 'NEXTAUTH_SECRET'",
  'PublicKeyToken=b77a5c561934e089, keyVaultId: 8d36ee6f-1c2b-4a5d-9e7f-0123456789ab',
  "viewPassword = json!(!hide); ['password' => 'confirmed']; ?token=admin-diagnostics POSTGRES_PASSWORD=changethis",
  'new ValidationFailure("Password", "must contain upper case letter")',
  'Reset the password: validation fails when the token is expired, and the secret is base64-encoded.',
  "const BEGIN = '-----BEGIN PRIVATE KEY-----';\nrunEverything();\nconst END = '-----END PRIVATE KEY-----';",
])('is not a secret: %s', (text) => {
  expect(mask(text)).toBe(text);
});

const VALUES = [fake(18), `Summer${2024}!`, `hunter${22}`, `Tr0ub4dor${'#'}3x`];

test.each(SECRET_FORMS)('only the value is masked in %s, as a file and when it is quoted', (path, form) => {
  for (const value of VALUES) {
    const [text, expected] = [value, '[redacted]'].map((each) => form.replace('§', each));
    expect(hidden(text, secretsIn(text, { path }))).toBe(expected);
    for (const quote of [
      (t) => t,
      (t) => `It has \`${t}\`.`,
      (t) => `\`\`\`\r\n${t.replaceAll('\n', '\r\n')}\r\n\`\`\``,
    ]) {
      expect(mask(quote(text))).toBe(quote(expected));
    }
    expect(mask(expected)).toBe(expected);
  }
});

test.each([
  'git clone https://§@dev.azure.com/contoso/shop/_git/shop',
  'password: &database §',
  'password: !!str §',
  'db:\n  password:\n    §\n  user: shop',
  'db.password=\\\n  §',
  'password = """§"""',
  'new NetworkCredential("shop", "§")',
  'DriverManager.getConnection(url, "sa", "§")',
  "requests.get(url, auth=('shop', '§'))",
])('a generated value is masked in %j', (form) => {
  expect(mask(form.replace('§', fake(24)))).toBe(form.replace('§', '[redacted]'));
});

test('each line of a private key is masked by itself, however it is quoted, and the lines around it stay', () => {
  const key = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'pkcs8', format: 'pem' });
  const lines = key.toString().trim().split('\n');
  const masked = lines.map((line) => (line.startsWith('-----') ? line : '[redacted]'));
  for (const join of ['\n', '\r\n    ', '\\n', '\\n" +\n  "', '\n> ']) {
    expect(mask(`${lines.join(join)}\nrun();`).replaceAll('+[', '[')).toBe(`${masked.join(join)}\nrun();`);
  }
});

test("a value that was noted is masked with no name beside it, and a project's own name is not", () => {
  const noted = valuesToNote(
    'user: petclinic\npassword: petclinic\nsmtp:\n  password: swordfish\n  token: ab&12Cd34',
    'a.yml',
  );
  expect(
    maskAll(['The password is swordfish.', 'Send ab%2612Cd34', 'The petclinic password', 'A swordfish'], noted),
  ).toEqual(['The password is [redacted].', 'Send [redacted]', 'The petclinic password', 'A swordfish']);
});

test("a file's type decides what a value with no quotes is, and a test's made-up password stays", () => {
  const found = (path, text) => secretsIn(text, { path }).map((span) => text.slice(...span));
  expect(found('app.yml', 'password: opensesame')).toEqual(['opensesame']);
  expect(found('app.ts', 'password: opensesame')).toEqual([]);
  expect(found('login.test.ts', `login({ password: 'hunter22', token: '${fake(24)}' })`)).toEqual([fake(24)]);
});

test.each(['Test@12345', 'Example2024!', 'Zq7{fake}K9xTm42'])(
  'a chosen password such as %s is no placeholder',
  (value) => {
    for (const name of ['DB_PASSWORD', 'MOT_DE_PASSE', 'db.kennwort']) {
      expect(mask(`${name}=${value}`)).toBe(`${name}=[redacted]`);
    }
  },
);
