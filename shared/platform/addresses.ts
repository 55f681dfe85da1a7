// Addresses that may hold a secret.

const SECRET_PARAMETER = /key(?![a-z])|token|secret|password|^sig/i;

export function holdsLoginOrKey(address: string): boolean {
  const url = URL.parse(address.trim());
  // Any text that starts with a word and a colon parses as an address.
  if (!url?.host) return false;
  return (
    Boolean(url.username || url.password) || [...url.searchParams.keys()].some((name) => SECRET_PARAMETER.test(name))
  );
}

/** As it may be shown, since a login or a query may hold a key. */
export function shownAddress(address: string): string {
  return address.replace(/\/\/[^/]*@/, '//').replace(/[?#].*/s, '');
}
