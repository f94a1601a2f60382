export { type DeployOptions, type Progress, Tenon } from './client.js';
export { NoAnswerError, ReleaseError, TenonError } from './errors.js';
export type { CallOptions, ClientOptions, Page, Pages } from './transport.js';
export type * from './types.js';
export type * from './workflow.js';
