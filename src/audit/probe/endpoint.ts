import type { DeclaredKey } from '../keys.js';
import type { Redactor } from '../report/redact.js';
import type { ProbeReport } from '../report/report.js';
import { Lab } from './lab.js';
import type { Plan } from './plan.js';
import { Session } from './session.js';
import type { ProbeSettings } from './settings.js';
import { Suite } from './suite.js';

export interface Evidence {
  key: DeclaredKey | undefined;
  probes: ProbeReport[];
  /** Set if a new write got a 5xx: whether it left an effect. */
  effectAfter5xx?: boolean;
  /** Why the endpoint cannot be called safe, even if every probe passed. */
  doubt?: string;
}

export async function probeEndpoint(
  plan: Plan,
  settings: ProbeSettings,
  redactor: Redactor,
): Promise<Evidence> {
  if (plan.obstacle) return { key: plan.key, probes: [], doubt: plan.obstacle };
  const lab = new Lab(new Session(settings, redactor, plan.maxWrites), plan);
  const suite = new Suite(lab);
  const probes = await suite.run();
  const partial = plan.sources.find(({ type }) => type === 'by-id');
  const doubt = partial
    ? `No duplicate was found, but ${partial.label} shows only what a response names. Add --count-url or --count-command.`
    : (lab.counter.doubt ?? suite.doubt);
  return { key: lab.key, probes, effectAfter5xx: lab.effectAfter5xx, doubt: doubt && redactor.text(doubt) };
}
