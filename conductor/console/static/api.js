// Reading from the conductor.

const TOKEN = "vm-scheduler token";

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);

export class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  get wantsToken() {
    return this.status === 401 || this.status === 403;
  }
}

export async function get(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {};
  let response, body;
  try {
    response = await fetch(`v1/${path}?${given}`, { headers, signal: AbortSignal.timeout(30_000) });
    body = await response.json();
  } catch {
    throw new ApiError(response?.status ?? 0, "The conductor does not answer");
  }
  if (!response.ok) throw new ApiError(response.status, body.detail);
  return body;
}
