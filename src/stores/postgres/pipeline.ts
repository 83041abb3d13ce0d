/** Several statements in one round trip of the extended protocol, through the interface that `pg` has for cursors. */

/** A statement to prepare, or one to run. */
export type Step =
  { name: string; text: string } | { statement: string; values?: (string | Buffer | null)[] };

/** The part of a `Connection` of `pg` that writes the protocol's messages. */
interface Wire {
  stream: { cork(): void; uncork(): void };
  parse(message: object): void;
  bind(message: object): void;
  execute(message: object): void;
  sync(): void;
}

/** After an error the server skips the remaining steps. Resolves to the command tag of each that ran, such as `UPDATE 1`. */
export function pipeline(client: object, steps: Step[]): Promise<string[]> {
  return new Promise((resolve, reject) => {
    const tags: string[] = [];
    const query = new Pipeline(steps, tags, (error) => (error ? reject(error) : resolve(tags)));
    (client as { query(query: Pipeline): unknown }).query(query);
  });
}

class Pipeline {
  /** A tracer that adds comments to SQL sends a plain copy of any query that has no name. */
  readonly name = 'retrysafe write';
  /** `pg` wraps this to end its `query_timeout`, and tracers do to end their span. */
  callback: (error?: Error) => void;
  readonly #steps: Step[];
  readonly #tags: string[];

  constructor(steps: Step[], tags: string[], callback: Pipeline['callback']) {
    this.#steps = steps;
    this.#tags = tags;
    this.callback = callback;
  }

  /** For tracers and logs. */
  get text(): string {
    return this.#steps
      .map((step) => ('text' in step ? `PREPARE ${step.name}` : `EXECUTE ${step.statement}`))
      .join('; ');
  }

  submit(wire: Wire): void {
    wire.stream.cork();
    for (const step of this.#steps) {
      if ('text' in step) {
        wire.parse(step);
      } else {
        wire.bind(step);
        wire.execute({});
      }
    }
    wire.sync();
    wire.stream.uncork();
  }

  handleCommandComplete({ text }: { text: string }): void {
    this.#tags.push(text);
  }

  handleReadyForQuery(): void {
    this.callback();
  }

  handleError(error: Error): void {
    this.callback(error);
  }
}
