import {byId, html, matches, meter, nothing, pill, plural, precise, show, whole} from './dom.js';

// A list shows this many rows; its filter finds the others.
const maxRows = 200;

const more = hidden => hidden > 0 && nothing(`and ${whole(hidden)} more`);

function jobRow(job, isShown, colour) {
  const facts = [job.optimizer, job.step > 0 && `loss ${precise(job.loss)}`, job.workers && plural(job.workers, 'worker'), job.priority && `priority ${job.priority}`];
  return html('li', {'data-job': job.name, 'aria-current': isShown && 'true', style: colour && `--key: var(${colour})`},
    html('button', {
      'data-do': 'compare', role: 'checkbox', 'aria-checked': String(!!colour), disabled: isShown && '',
      'aria-label': `Compare with ${job.name}`, title: 'Overlay its curves',
    }),
    html('button', {'data-do': 'choose'},
      html('div', {class: 'line'}, html('strong', {class: 'name', title: job.name}, job.name), pill(job.state)),
      meter(job.step / job.steps),
      html('div', {class: 'quiet'}, facts.filter(Boolean).map(fact => fact.replaceAll(' ', '\u00a0')).join(' · ')),
      job.notes?.map(note => html('div', {class: 'quiet name', title: note}, note))));
}

export function showJobs({rows, total}, shown, colours) {
  const filter = byId('job-filter').value, found = rows.filter(job => matches(filter, job.name, job.state, job.optimizer));
  show(byId('jobs'), found.slice(0, maxRows).map(job => jobRow(job, job.name === shown, colours.get(job.name))),
    found.length ? more((filter ? found.length : total) - maxRows) : nothing('No jobs'));
}

export function showWorkers(workers) {
  const found = workers.filter(w => matches(byId('worker-filter').value, w.id, w.host, w.address, w.state, w.job));
  if (!found.length) return show(byId('workers'), nothing(workers.length ? 'No such worker' : 'No workers: `coord token` prints the command that adds one'));
  show(byId('workers'),
    html('table', {},
      html('tr', {}, ['worker', 'state', 'job', 'host', 'address', 'pid', 'threads'].map(name => html('th', {}, name))),
      found.slice(0, maxRows).map(w => html('tr', {}, [w.id, pill(w.state), w.job, w.host, w.address, w.pid, w.threads].map(cell => html('td', {}, cell))))),
    more(found.length - maxRows));
}
