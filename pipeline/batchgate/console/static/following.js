// Follow a run over server-sent events. While those fail, say so and poll.
import { call } from "./api.js";

const POLL_MS = 3000;
// The server repeats itself more often than this.
const SILENCE_MS = 15000;

export function follow(runId, show) {
  const dropped = document.getElementById("dropped");
  let next = 0;
  let stream, timer;

  function take(live) {
    // A poll and the stream may overlap.
    const unseen = Math.max(live.next - next, 0);
    next += unseen;
    show({ ...live, log: live.log.slice(live.log.length - unseen) });
  }

  function wait(milliseconds, then) {
    clearTimeout(timer);
    timer = setTimeout(then, milliseconds);
  }

  function listen() {
    stream = new EventSource(`/runs/${runId}/events?after=${next}`);
    wait(SILENCE_MS, drop);
    stream.addEventListener("progress", ({ data }) => {
      const live = JSON.parse(data);
      dropped.hidden = true;
      wait(SILENCE_MS, drop);
      if (live.is_final) stop();
      take(live);
    });
    stream.addEventListener("error", drop);
  }

  function stop() {
    stream.close();
    clearTimeout(timer);
  }

  function drop() {
    stop();
    dropped.hidden = false;
    wait(POLL_MS, poll);
  }

  async function poll() {
    const live = await call(`/api/runs/${runId}/live?after=${next}`).catch((error) => error);
    if ([401, 404].includes(live.status)) return location.reload();
    if (!(live instanceof Error)) take(live);
    if (live.is_final) dropped.hidden = true;
    else listen();
  }

  listen();
}
