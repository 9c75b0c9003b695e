// Requests to the JSON API.

export class ApiError extends Error {
  constructor(message, code = null) {
    super(message);
    this.code = code;
  }
}

// Every edit carries the revision at which the page was rendered, unless `revision` gives a later one.
// `body` is a Blob or a JSON value. The result is parsed JSON, or else a Blob.
export async function request(method, path, { body, query = {}, revision = document.body.dataset.revision, signal } = {}) {
  const url = new URL(path, location.href);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  if (method !== "GET" && revision) url.searchParams.set("revision", revision);
  const isJson = body !== undefined && !(body instanceof Blob);
  const options = { method, signal, body: isJson ? JSON.stringify(body) : body, headers: isJson ? { "Content-Type": "application/json" } : {} };
  let response, content;
  try {
    response = await fetch(url, options);
    content = await (response.headers.get("Content-Type") === "application/json" ? response.json() : response.blob());
  } catch {
    throw new ApiError("reidkit is not responding; is it still running?");
  }
  if (response.status === 401) throw new ApiError("The token has changed. Reload this page to enter it.", "unauthorized");
  if (!response.ok) throw new ApiError(content.detail ?? response.statusText, content.code);
  return content;
}

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
