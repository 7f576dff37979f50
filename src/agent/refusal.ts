/** A call that the model can put right. The message says how. */
export class ToolError extends Error {}

/** A call that cannot end in this step: its command is still running, or a person must first approve `question`. */
export class Unfinished extends Error {
  constructor(readonly question?: string) {
    super(question ?? 'The command is still running.');
  }
}

/** A call that the role is not allowed to make. It is also recorded for people to see. */
export class Refusal extends ToolError {}
