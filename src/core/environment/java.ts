import type { Registry } from './environment';
import { lines, save } from './shell';

// What Maven and Gradle share.

export const CENTRAL = 'https://repo.maven.apache.org/maven2';

/** Gradle has no setting for a mirror, so Maven's serves both: the wrapper's variable, or the first in `settings.xml`. */
export const MAVEN_REGISTRY: Registry = {
  variable: 'SQUAD_MAVEN_REPOSITORY',
  ask: String.raw`[ -n "$MVNW_REPOURL" ] && echo "$MVNW_REPOURL" || tr -d ' \t\r\n' <~/.m2/settings.xml |
    sed 's/<!--/\n&/g; s/-->/&\n/g' | grep -v '^<!--' | tr -d '\n' | sed 's/<mirror>/\n&/g' |
    grep -E '^<mirror>.*<mirrorOf>([^<]*,)?(central|(external:)?\*)[,<]' | sed 's/<\/url>.*//; s/.*<url>//'`,
  fallback: CENTRAL,
  downloads: ['https://repo1.maven.org/maven2'],
};

/** keytool would take only the first certificate of a bundle. */
const TRUST = `import java.io.*;
import java.security.KeyStore;
import java.security.cert.*;
public class Trust {
  public static void main(String[] files) throws Exception {
    KeyStore store = KeyStore.getInstance("JKS");
    store.load(null, null);
    for (Certificate each : CertificateFactory.getInstance("X.509").generateCertificates(new FileInputStream(files[0])))
      store.setCertificateEntry("ca" + store.size(), each);
    try (OutputStream out = new FileOutputStream(files[1])) { store.store(out, "unused".toCharArray()); }
  }
}`;

/** Java reads neither `SSL_CERT_FILE` nor `HTTPS_PROXY`. Leaves `proxy_host` and `proxy_port` set where there is a proxy. */
export const JAVA_ONLINE = lines(
  'options=-XX:TieredStopAtLevel=1',
  'if [ -n "$SSL_CERT_FILE" ]; then',
  save('/tmp/trust/Trust.java', TRUST),
  'javac -J$options /tmp/trust/Trust.java',
  'java -cp /tmp/trust Trust "$SSL_CERT_FILE" /tmp/trust/store',
  'options+=" -Djavax.net.ssl.trustStore=/tmp/trust/store -Djavax.net.ssl.trustStoreType=JKS"',
  'fi',
  'if [[ $HTTPS_PROXY =~ //([^:/]+):([0-9]+) ]]; then',
  `proxy_host=\${BASH_REMATCH[1]} proxy_port=\${BASH_REMATCH[2]}`,
  'for kind in http https; do options+=" -D$kind.proxyHost=$proxy_host -D$kind.proxyPort=$proxy_port"; done',
  'fi',
  'export JAVA_TOOL_OPTIONS="$options"',
);

/** Prints the newest release of `group:artifact`. The metadata's own `<release>` may be a milestone. */
export function newestRelease(name: string): string {
  const [group = '', artifact] = name.split(':');
  const address = `\${SQUAD_MAVEN_REPOSITORY%/}/${group.replaceAll('.', '/')}/${artifact}/maven-metadata.xml`;
  return `curl -fsSL "${address}" | grep -oP '(?<=<version>)[^<]+' | grep -viE 'alpha|beta|snapshot|preview|[.-](rc|cr|m|ea|b)[.-]?[0-9]|android' | sort -V | tail -1`;
}

/** `8` of `1.8`, and `17` of `17.0.2`. */
export function javaVersion(text: string | undefined): string | undefined {
  return /^(?:1[._])?(\d+)/.exec(text ?? '')?.[1];
}
