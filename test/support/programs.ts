import { describe, test } from 'vitest';
import { findProgram } from '../servers/find-program.js';

export { findProgram };

/** Debian's package for each program that is not named after it. */
const PACKAGES = {
  postgres: 'postgresql',
  mariadbd: 'mariadb-server',
  nginx: 'nginx-light',
  promtool: 'prometheus',
  prlimit: 'util-linux',
};

/** A suite that needs these programs. */
export function describeWith(programs: string[], name: string, body: () => void) {
  const missing = programs.filter((program) => !findProgram(program));
  const packages = missing.map((program) => PACKAGES[program] ?? program).join(' ');
  describeUnless(
    missing.length > 0 && `${missing.join(' and ')} not found. Run: apt-get install ${packages}`,
    name,
    body,
  );
}

/** With an `obstacle` the suite is skipped, loudly, and in CI it fails. */
export function describeUnless(obstacle: string | false, name: string, body: () => void) {
  if (!obstacle) return void describe(name, body);
  const message = `SKIPPED "${name}": ${obstacle}`;
  test(name, ({ skip }) => {
    if (process.env.CI) throw new Error(message);
    process.stderr.write(`${message}\n`);
    skip();
  });
}
