export {
  defineFlow,
  type Flow,
  type FlowDefinition,
  type FlowStepOptions,
  type FlowTransactionOptions,
  type WaitOptions,
} from './definition.js';
export type { FlowEvent } from './events.js';
export { FlowFailedError, type FlowName, type FlowRequest, type Flows, openFlows } from './flows.js';
export { answerWithFlow, type FlowAnswer, type FlowHttpRequest } from './http.js';
export type { FlowsOptions } from './options.js';
export type { FlowState, FlowStatus, StepStatus } from './status.js';
