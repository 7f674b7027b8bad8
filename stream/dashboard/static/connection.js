// One stream of views from the service, opened again whenever it breaks or falls silent.

const RETRY_MS = 1500;
const SILENCE_MS = 20000;

/** Returns the function that stops it. `onRefusal` gets the service's own words when it turns the request down. */
export function follow(url, { onView, onLoss, onRefusal }) {
  let source, timer, stopped;

  function expect() {
    clearTimeout(timer);
    timer = setTimeout(retry, SILENCE_MS);
  }

  function retry() {
    source.close();
    clearTimeout(timer);
    timer = setTimeout(open, RETRY_MS);
    onLoss();
  }

  async function fail() {
    const answered = source.readyState === EventSource.CLOSED;
    source.close();
    const reply = answered && (await fetch(url).catch(() => null));
    const refusal = reply && reply.status >= 400 && reply.status < 500 && (await reply.text());
    if (stopped) return;
    if (!refusal) return retry();
    clearTimeout(timer);
    onRefusal(refusal);
  }

  function open() {
    source = new EventSource(url);
    source.onmessage = (event) => {
      expect();
      onView(JSON.parse(event.data));
    };
    source.addEventListener("alive", expect);
    source.onerror = fail;
    expect();
  }

  open();
  return () => {
    stopped = true;
    source.close();
    clearTimeout(timer);
  };
}
