export * from './addresses.ts';
export * from './async.ts';
export * from './errors.ts';
export * from './json.ts';
export * from './memory.ts';
export * from './providers.ts';
export * from './values.ts';
