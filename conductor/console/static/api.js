// Reading pages from the conductor. A link cannot carry a bearer token, so a script fetches them.

const TOKEN = "vm-scheduler token";

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);
export const dropToken = () => sessionStorage.removeItem(TOKEN);

// The security policy lets text become markup only through this, which nothing else can reach.
const asIs = { createHTML: (text) => text };
const markup = globalThis.trustedTypes?.createPolicy("page", asIs) ?? asIs;

const NO_ANSWER = { status: 503, detail: "The conductor does not answer" };

/** Either `page` and its `address`, which a redirect may have changed, or an error's `status` and `detail`. */
export async function read(address) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {};
  try {
    const response = await fetch(`v1/console/${address}`, { headers, signal: AbortSignal.timeout(30_000) });
    if (!response.ok) return { ...NO_ANSWER, ...(await response.json()) };
    const html = markup.createHTML(await response.text());
    const page = new DOMParser().parseFromString(html, "text/html").querySelector("#page[data-cell]");
    const { pathname, search } = new URL(response.url);
    // A proxy may have answered with a page of its own.
    return page ? { page, address: pathname.split("/").pop() + search } : NO_ANSWER;
  } catch {
    return NO_ANSWER;
  }
}
