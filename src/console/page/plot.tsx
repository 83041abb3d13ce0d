import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import uPlot from 'uplot';
import type { Timeline } from '../overview.js';

const HEIGHT = 220;

interface PlotProps {
  timeline: Timeline<string>;
  /** By the name of each series, which is also that of its colour in the style sheet. */
  labels: Record<string, string>;
}

/** Its scale is logarithmic, so that one unknown record is visible beside a million done ones. */
export function Plot({ timeline: { startMs, stepMs, counts }, labels }: PlotProps): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const series = Object.keys(labels).map((name) => counts[name] ?? []);
  const data: uPlot.AlignedData = [
    (series[0] ?? []).map((_, at) => (startMs + at * stepMs) / 1000),
    ...series,
  ];

  useEffect(() => {
    const element = box.current as HTMLDivElement;
    const colour = (name: string) => (): string => getComputedStyle(element).getPropertyValue(`--${name}`);
    const axis = {
      stroke: colour('quiet'),
      grid: { stroke: colour('line'), width: 1 },
      ticks: { show: false },
    };
    const compact = new Intl.NumberFormat('en', { notation: 'compact' });
    const powersUpTo = (max: number): number[] => [
      0,
      ...Array.from({ length: Math.round(Math.log10(max)) + 1 }, (_, at) => 10 ** at),
    ];
    const drawn = new uPlot(
      {
        width: element.clientWidth,
        height: HEIGHT,
        tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), 'Etc/UTC'),
        cursor: { y: false, drag: { x: false } },
        scales: {
          y: {
            distr: 4,
            asinh: 1,
            range: (_plot, _min, max) => [0, 10 ** Math.ceil(Math.log10(Math.max(10, max)))],
          },
        },
        axes: [
          { ...axis, space: 90 },
          {
            ...axis,
            splits: (_plot, _axis, _min, max) => powersUpTo(max),
            filter: (_plot, all) => all,
            values: (_plot, all) => all.map((each) => compact.format(each)),
          },
        ],
        series: [
          { label: 'Time (UTC)' },
          ...Object.entries(labels).map(([name, label]) => ({
            label,
            stroke: colour(name),
            width: 2,
            points: { show: false },
          })),
        ],
      },
      data,
      element,
    );
    plot.current = drawn;
    const resizes = new ResizeObserver(() => drawn.setSize({ width: element.clientWidth, height: HEIGHT }));
    resizes.observe(element);
    return () => {
      resizes.disconnect();
      drawn.destroy();
    };
  }, []);
  useEffect(() => plot.current?.setData(data), [counts]);

  const totals = Object.values(labels).map(
    (label, at) => `${label}: ${series[at]?.reduce((sum, count) => sum + count, 0)}`,
  );
  return <div ref={box} role="img" aria-label={`A plot over time. ${totals.join('. ')}.`} />;
}
