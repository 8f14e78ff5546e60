// The page shows one job, with others overlaid on its charts. The fragment names them, and the coordinator streams the rest.

import {download, follow, steer} from './api.js';
import {showCharts} from './charts.js';
import {byId, plural, show} from './dom.js';
import {showJobs, showWorkers} from './lists.js';
import {showOverview} from './overview.js';
import {showRing} from './ring.js';
import {showTimeline} from './timeline.js';

const maxCurves = 8;

// topics holds the newest value of each that the coordinator has sent.
const topics = new Map([['jobs', {rows: [], total: 0}], ['workers', []]]);
// colours maps the jobs on the charts to theirs, which they keep while they are there.
const colours = new Map();
let shown = '', compared = [], following, connection = 'connecting', trouble = '', refusal = '';

const banners = {
  standby: 'This coordinator is a standby, or is still being elected. The page will fill if it comes to lead.',
  reconnecting: 'The coordinator does not answer. The page will go on as soon as it does.',
  ended: 'The run has ended. Its folder holds what it made, and metrics.csv.',
};

// render redraws what depends on the topics that have changed, or everything.
function render(changed) {
  const needs = prefix => !changed || changed.some(topic => topic.startsWith(prefix));
  const jobs = topics.get('jobs'), workers = topics.get('workers'), job = topics.get('job');
  const isShown = job?.name === shown;
  show(byId('connection'), connection);
  byId('connection').dataset.state = connection;
  show(byId('banner'), trouble || banners[connection]);
  byId('banner').hidden = !banners[connection];
  byId('cluster').hidden = ['connecting', 'standby'].includes(connection);
  show(byId('summary'), !byId('cluster').hidden && `${plural(jobs.total, 'job')} · ${plural(workers.length, 'worker')}`);
  document.title = isShown ? `${shown}: ${job.state} · Lockstep` : 'Lockstep';

  if (needs('jobs')) showJobs(jobs, shown, colours);
  if (needs('workers')) showWorkers(workers);
  byId('job').hidden = !job;
  byId('no-job').hidden = !!job;
  show(byId('no-job'), !jobs.total ? 'There are no jobs yet: `coord submit JOB.yaml` starts one.' : shown && `There is no job ${shown}.`);
  if (!isShown) return;
  showOverview(job, connection === 'live', refusal);
  showRing(job, topics.get('step'));
  if (needs('history/')) {
    showTimeline(topics.get(`history/${shown}`));
    showCharts([...colours].map(([name, colour]) => ({name, colour, history: topics.get(`history/${name}`)})));
  }
}

function hear(news) {
  const before = [connection, topics.get('job')?.name].join();
  for (const {topic, value} of news) {
    topics.set(topic, value);
    if (topic === 'coordinator') connection = value.stopping ? (value.local ? 'ended' : 'reconnecting') : value.leads ? 'live' : 'standby';
  }
  trouble = '';
  if (connection === 'ended') following.abort();
  if (!shown && topics.get('jobs').total) choose(topics.get('jobs').rows[0].name, []);
  render(before === [connection, topics.get('job')?.name].join() ? news.map(({topic}) => topic) : null);
}

function lose(reason) {
  [connection, trouble] = ['reconnecting', reason];
  render();
}

function choose(job, others) {
  location.replace(`#${new URLSearchParams([['job', job], ...others.filter(other => other !== job).map(other => ['with', other])])}`);
}

// connect asks for the jobs that the fragment names.
function connect() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  [shown, compared, refusal] = [fragment.get('job') ?? '', fragment.getAll('with').slice(1 - maxCurves), ''];
  const curves = [shown, ...compared].filter(Boolean);
  for (const name of colours.keys()) {
    if (!curves.includes(name)) {
      colours.delete(name);
      topics.delete(`history/${name}`);
    }
  }
  for (const name of curves.filter(name => !colours.has(name))) {
    colours.set(name, Array.from({length: maxCurves}, (_, i) => `--colour-${i}`).find(colour => ![...colours.values()].includes(colour)));
  }
  render();
  following?.abort();
  following = new AbortController();
  // A browser has few connections to a host, so a hidden page gives its own up, unless it could miss a run's end.
  if (connection === 'ended' || document.hidden && topics.get('coordinator')?.local === false) return;
  follow(new URLSearchParams([['job', shown], ...curves.map(name => ['curve', name])]), following.signal, hear, lose);
}

const actions = {
  choose: job => choose(job, compared.includes(job) ? [...compared, shown] : compared),
  compare: job => choose(shown, compared.includes(job) ? compared.filter(other => other !== job) : [...compared, job]),
  pause: job => steer(job, 'pause'),
  resume: job => steer(job, 'resume'),
  cancel: job => {
    show(byId('confirm-name'), job);
    byId('confirm-cancel').onclick = () => attempt(() => steer(job, 'cancel'));
    byId('confirm').showModal();
  },
  model: job => download(job, 'model.safetensors'),
  metrics: job => download(job, 'metrics.csv'),
};

async function attempt(action) {
  try {
    refusal = '';
    await action();
  } catch (error) {
    refusal = error.message;
  }
  render();
}

addEventListener('click', event => {
  const button = event.target.closest('[data-do]');
  if (button) attempt(() => actions[button.dataset.do](button.closest('[data-job]').dataset.job));
});
addEventListener('input', () => render());
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => render());
addEventListener('hashchange', connect);
document.addEventListener('visibilitychange', connect);
connect();
