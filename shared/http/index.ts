export * from './app.ts';
export * from './fetch.ts';
export * from './google-api.ts';
export { headerOf, IncomingResponse, NetworkError, ResponseTooLargeError } from './response.ts';
export * from './retry.ts';
