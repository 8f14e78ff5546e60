import {byId, html, nothing, plural, precise, show, svg} from './dom.js';

const uses = ['compute', 'network', 'waiting'];

const colour = rank => `var(--colour-${rank % 8})`;
const shardsOf = ({shards}) => shards.length > 1 ? `shards ${shards[0]}–${shards.at(-1)}` : `shard ${shards[0]}`;

// dial has an arc for each shard, in the colour of the worker that holds it.
function dial(job) {
  const total = job.workers.reduce((sum, seat) => sum + seat.shards.length, 0), gap = Math.min(0.2, total / 100);
  return svg('svg', {viewBox: '-70 -70 140 140', role: 'img', 'aria-label': `${plural(total, 'shard')} on ${plural(job.workers.length, 'worker')}`},
    job.workers.map((seat, rank) => seat.shards.map(shard => svg('circle', {
      r: 58, pathLength: total, 'stroke-dasharray': `${1 - gap} ${total}`, 'stroke-dashoffset': -shard - gap / 2, style: `stroke: ${colour(rank)}`,
    }, svg('title', {}, `shard ${shard}: ${seat.id}`)))),
    svg('text', {class: 'large', y: 4}, job.workers.length),
    svg('text', {y: 22}, `ring ${job.generation}`));
}

function seatRow(seat, rank, step) {
  const share = step?.workers.find(worker => worker.id === seat.id), ms = use => 1000 * share[`${use}_seconds`];
  const digits = step?.seconds < 0.01 ? 2 : step?.seconds < 0.1 ? 1 : 0;
  return html('li', {'data-worker': seat.id},
    html('div', {class: 'line'},
      html('span', {class: 'key name', style: `--key: ${colour(rank)}`, title: `${seat.host}, pid ${seat.pid}, ${seat.address}`}, seat.id),
      html('span', {class: 'quiet'}, shardsOf(seat))),
    html('div', {class: 'line'},
      html('div', {class: 'uses'}, share && uses.map(use => html('i', {
        class: use, style: `flex-grow: ${(ms(use) / step.seconds).toFixed()}`, title: `${use}: ${precise(ms(use))} ms a step`,
      }))),
      html('span', {class: 'quiet times'}, share ? `${uses.map(use => ms(use).toFixed(digits)).join(' / ')} ms` : 'measuring')));
}

export function showRing(job, step) {
  if (!job.workers.length) return show(byId('ring'), nothing(`No ring: the job ${job.state === 'failed' ? 'has' : 'is'} ${job.state}`));
  show(byId('ring'), dial(job), html('ul', {class: 'scrolls'}, job.workers.map((seat, rank) => seatRow(seat, rank, step))));
}
