import {byId, html, meter, pill, precise, show, whole} from './dom.js';

const fact = (name, value, ...below) => html('div', {}, html('dt', {}, name), html('dd', {}, value), below);

// showOverview enables the buttons only while there is a leader to hear them.
export function showOverview(job, isLive, refusal) {
  const button = (action, label, possible, kind) => html('button', {'data-do': action, class: kind, disabled: !(isLive && possible) && ''}, label);
  const isIn = (...states) => states.includes(job.state), hasStepped = job.samples_per_s > 0 || job.result;
  show(byId('overview'),
    html('div', {class: 'heading', 'data-job': job.name},
      html('h1', {}, job.name), pill(job.state),
      html('div', {class: 'buttons'},
        isIn('paused', 'pausing') ? button('resume', 'Resume', true) : button('pause', 'Pause', isIn('running', 'waiting')),
        button('cancel', 'Cancel', isIn('running', 'waiting', 'pausing', 'paused'), 'danger'),
        button('model', '↓ Model', job.checkpoint),
        button('metrics', '↓ CSV', true))),
    html('dl', {},
      fact('step', [whole(job.step), html('small', {}, ` / ${whole(job.steps)}`)], meter(job.step / job.steps)),
      fact('loss', hasStepped ? precise(job.loss) : '–'),
      fact('samples/s', job.samples_per_s ? whole(job.samples_per_s) : '–'),
      fact('checkpoint', job.checkpoint ? whole(job.checkpoint.step) : '–'),
      fact('optimizer', job.optimizer || '–'),
      fact('priority', job.priority)),
    job.result && html('p', {class: 'quiet'}, 'digest ', html('code', {}, job.result.digest), job.result.reason && ` · ${job.result.reason}`),
    job.notes.map(note => html('p', {class: 'note'}, note)),
    refusal && html('p', {class: 'note', role: 'alert'}, refusal));
}
