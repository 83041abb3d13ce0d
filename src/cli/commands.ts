import type { Command } from 'commander';

interface CommandModule {
  /** Gives the command its flags and its action. */
  define(command: Command): void | Promise<void>;
}

/** By name: what it does, and how to load it. */
export type Commands = Record<string, [description: string, load: () => Promise<CommandModule>]>;

/** Loading is most of a short command's time, so one that the command line does not name is only listed. */
export async function addCommands(parent: Command, commands: Commands): Promise<void> {
  for (const [name, [description, load]] of Object.entries(commands)) {
    const command = parent.command(name).description(description);
    if (process.argv.includes(name)) await (await load()).define(command);
  }
}
