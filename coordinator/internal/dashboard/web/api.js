// The coordinator's API. The key comes in the fragment once, and is kept where only this origin can read it.

const retryAfter = 1000;
// The coordinator speaks every 2 s.
const silenceLimit = 8000;

const given = new URLSearchParams(location.hash.slice(1)).get('key');
if (given) {
  localStorage.setItem('key', given);
  history.replaceState(null, '', location.pathname);
}

async function request(path, options) {
  const response = await fetch(path, {...options, headers: {Authorization: `Bearer ${localStorage.getItem('key')}`}});
  if (response.status === 401) location.replace('enter');
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const jobPath = (job, rest) => `api/jobs/${encodeURIComponent(job)}/${rest}`;

export const steer = (job, action) => request(jobPath(job, action), {method: 'POST'});

export async function download(job, file) {
  const link = document.createElement('a');
  link.href = URL.createObjectURL(await (await request(jobPath(job, file))).blob());
  link.download = `${job}-${file}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// follow passes on each batch of news, and each loss of the coordinator, until signal ends it.
export async function follow(query, signal, hear, lose) {
  while (!signal.aborted) {
    const silence = new AbortController();
    let timer, reason = '';
    const listen = () => {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), silenceLimit);
    };
    try {
      listen();
      const response = await request(`api/live?${query}`, {signal: AbortSignal.any([signal, silence.signal])});
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = '', read; !(read = await reader.read()).done;) {
        listen();
        const lines = (rest + read.value).split('\n');
        rest = lines.pop();
        queueMicrotask(() => hear(lines.map(line => JSON.parse(line)))); // so that its errors do not pass for the network's
      }
    } catch (error) {
      if (error.name === 'Error') reason = error.message; // a refusal, and not the network's failure
    }
    clearTimeout(timer);
    if (!signal.aborted) lose(reason);
    await new Promise(resolve => setTimeout(resolve, retryAfter));
  }
}
