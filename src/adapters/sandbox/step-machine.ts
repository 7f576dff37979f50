/** Files on the service's disk. A script reads them from its standard input as a tar archive. */
export interface Files {
  directory: string;
  paths: string[];
}

export interface Step {
  /** Bash, written by the service, run in the session's own folder. */
  script: string;
  input?: Uint8Array | Files;
  seconds: number;
  maxOutputBytes: number;
  network?: boolean;
  /** Set for a step that runs code from the repository or the model. */
  memoryMb?: number;
}

export type Limit = 'time' | 'memory' | 'processes';

export interface StepResult {
  /** Absent if the machine ended the step. */
  status?: number;
  stoppedAt?: Limit;
  output: Buffer;
  errors: string;
}

/** The session was reset or taken over in the middle of a job. */
export class SessionLost extends Error {}

/** Somewhere isolated that runs scripts. What it returns is untrusted, since commands run there too. */
export interface Machine {
  /** How long a job may pause between two steps before another job may take its session. */
  pauseSeconds: number;
  /** `session` is a short hex name. */
  exec(session: string, step: Step): Promise<StepResult>;
  release(session: string): Promise<void>;
}
