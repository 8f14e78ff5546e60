import {brief, byId, html, nothing, precise, show, whole} from './dom.js';

const height = 210;
const variable = name => getComputedStyle(document.documentElement).getPropertyValue(name);

function logTicks(_plot, _axis, least, most) {
  const decades = Math.log10(most / least), ticks = [];
  for (let power = Math.floor(Math.log10(least)); power <= Math.min(Math.log10(most), 308); power += Math.max(1, Math.ceil(decades / 7))) {
    ticks.push(...(decades < 3 ? [1, 2, 5] : [1]).map(digit => digit * 10 ** power));
  }
  return ticks.filter(tick => tick >= least && tick <= most);
}

// A Chart overlays lines: {name, colour, x, y}, with x rising.
class Chart {
  constructor(node) {
    this.node = node;
    new ResizeObserver(() => requestAnimationFrame(() => this.plot?.setSize({width: node.clientWidth, height}))).observe(node);
    node.addEventListener('dblclick', () => this.zoomed = false);
  }

  draw(lines, axis, logarithmic, whyEmpty) {
    lines = lines.filter(line => line.x.length);
    const ys = lines.flatMap(line => line.y).filter(Number.isFinite), least = Math.min(...ys);
    logarithmic &&= least > 0 && Math.max(...ys) > 4 * least; // a narrower range would have no ticks
    const shape = JSON.stringify([lines.map(line => [line.name, line.colour]), axis, logarithmic, variable('--text')]);
    if (shape !== this.shape) {
      this.plot?.destroy();
      this.node.replaceChildren();
      this.shape = shape;
      this.plot = this.zoomed = null;
    }
    if (!lines.length) return show(this.node, nothing(whyEmpty));
    const data = uPlot.join(lines.map(line => [line.x, line.y]));
    if (!this.plot) this.plot = new uPlot(this.options(lines, axis, logarithmic), data, this.node);
    else if (!this.zoomed) this.plot.setData(data);
  }

  options(lines, axis, logarithmic) {
    const style = {stroke: variable('--quiet'), font: '11px system-ui, sans-serif', ticks: {show: false}, grid: {stroke: variable('--faint'), width: 1}};
    const labels = format => (_, ticks) => ticks.map(tick => tick === null ? '' : format(tick));
    // With no cursor, the legend has each line's last value.
    const legend = format => (plot, value, series, index) => format(index === null ? plot.data[series].findLast(Number.isFinite) : value);
    return {
      width: this.node.clientWidth, height, padding: [8, 14, 0, 0],
      scales: {x: {time: false}, y: logarithmic ? {distr: 3, range: (_, least, most) => [least / 1.1, most * 1.1]} : {}},
      axes: [{...style, size: 26, space: 70, values: labels(brief)}, {...style, size: 50, values: labels(precise), ...logarithmic && {splits: logTicks, filter: (_, ticks) => ticks}}],
      cursor: {y: false, dataIdx: (plot, series, index) => Math.max(0, plot.data[series].findLastIndex((y, i) => i <= index && y !== undefined))},
      hooks: {setSelect: [plot => this.zoomed ||= plot.select.width > 0]},
      series: [
        {label: axis, value: legend(axis === 'seconds' ? precise : whole)},
        ...lines.map(line => ({
          label: line.name, stroke: variable(line.colour), width: 1.6, value: legend(precise),
          points: {size: 4, fill: variable(line.colour), show: (plot, series) => plot.data[series].filter(Number.isFinite).length < 30},
        })),
      ],
    };
  }
}

// placer finds rising steps on another axis, between the points of the curve round each.
function placer(curve, axis) {
  let next = 0;
  return step => {
    if (axis === 'step') return step;
    if (!curve?.length) return null;
    while (next < curve.length - 1 && curve[next].step < step) next++;
    const from = curve[next - 1] ?? {step: 0, [axis]: 0}, to = curve[next];
    return from[axis] + (to[axis] - from[axis]) * (step - from.step) / (to.step - from.step || 1);
  };
}

// line leaves out points that do not advance, as seconds may not after a failover.
function line({name, colour}, points) {
  const x = [], y = [];
  for (const [at, value] of points) {
    if (at !== null && !(at <= x.at(-1))) {
      x.push(at);
      y.push(value);
    }
  }
  return {name, colour, x, y};
}

const loss = new Chart(byId('loss')), evaluation = new Chart(byId('evaluation'));
let chosenMetric;
byId('metric').addEventListener('input', event => chosenMetric = event.target.value);

// showCharts overlays jobs: {name, colour, history}. The history may be missing.
export function showCharts(jobs) {
  const axis = byId('axis').value, trouble = jobs.find(job => job.history?.error)?.history.error;
  jobs = jobs.filter(job => job.history?.format);
  loss.draw(jobs.map(job => line(job, (job.history.curve ?? []).map(point => [point[axis], point.loss]))),
    axis, byId('log-scale').checked, trouble ?? 'No steps yet');

  const metrics = [...new Set(jobs.flatMap(job => job.history.metrics ?? []))];
  const metric = metrics.includes(chosenMetric) ? chosenMetric : metrics.find(name => name !== 'loss') ?? metrics[0];
  show(byId('metric'), metrics.map(name => html('option', {value: name}, name)));
  Object.assign(byId('metric'), {value: metric, hidden: !metrics.length});
  evaluation.draw(jobs.filter(job => job.history.metrics?.includes(metric)).map(job => {
    const {curve, evaluations, metrics} = job.history, place = placer(curve, axis);
    return line(job, (evaluations ?? []).map(e => [place(e.step), e.values[metrics.indexOf(metric)] ?? null]));
  }), axis, false, trouble ?? 'No evaluation yet');
}
