// Lets this repository type-check orders.spec.ts. In a Jest project, @types/jest declares these.
declare const test: typeof import('vitest').test;
declare const expect: typeof import('vitest').expect;
