// The parts of the API's JSON that the pages read. Package api/types defines it and says what it means.
declare namespace Api {
  interface Identity { user: string; role: "admin" | "operator" | "viewer" }
  interface Cluster { leader: string; term: number; nodes: Node[]; scheduler: string; scheduler_error?: string; waiting?: string }
  interface Node {
    name: string; id: string; api: string; pid: number; alive: boolean; voter: boolean; slots: number; slots_used: number;
    labels?: Record<string, string>; departure?: string; waiting?: string;
  }
  interface Summary { name: string; status: string; id: string; owner: string; submitted: string }
  interface List { topologies: Summary[] }
  interface Topology extends Summary {
    guarantee: string; reason?: string; draining?: boolean; resumable?: boolean; workers: Worker[]; components: Component[]; dead_letters: number;
    checkpoint?: { id: number; bytes: number; age_ms: number; rollbacks: number };
    replay?: { running: boolean; total: number; done: number };
    errors?: TaskError[]; notes?: string[]; diagnosis?: Finding[];
  }
  interface Worker { node: string; pid: number; executors: Record<string, number> }
  interface Component {
    id: string; spout: boolean; executors: number; tasks: number; emitted: number; executed: number; acked: number; failed: number;
    pending: number; held: number; retrying?: number; counters?: Record<string, number>; gauges?: Record<string, number>;
    state_in_memory?: number; state_on_disk?: number;
  }
  interface TaskError { component?: string; task?: number; message: string; stack?: string; count: number; time: string }
  interface Finding { kind: string; trouble: boolean; component?: string; text: string }
  interface Metrics { time: string; components: ComponentMetrics[]; edges: Edge[]; history?: Sample[]; diagnosis: Finding[] }
  interface Activity { emit_rate: number; execute_rate: number; ack_rate: number; fail_rate: number; busy: number; idle: number; blocked: number }
  interface ComponentMetrics extends Activity { id: string; type?: string; spout: boolean; latency?: Latency; execute_ms?: number; tasks: TaskMetrics[] }
  interface TaskMetrics extends Activity { id: number; index: number; node: string; pid: number; emitted: number; executed: number }
  interface Latency { p50_ms: number; p90_ms: number; p99_ms: number }
  interface Edge { from: string; to: string; stream: string; grouping: string; fields?: string[]; rate: number }
  interface Sample {
    time: string; input_rate: number; execute_rate: number; fail_rate: number; latency?: Latency;
    lag?: number; watermark_lag_ms?: number; checkpoint_ms?: number; checkpoint_bytes?: number;
  }
  interface Events { events: Event[] }
  interface Event { id: string; time: string; until?: string; kind: string; trouble: boolean; topology?: string; text: string; cause?: string }
  interface Logs { lines: LogLine[]; cursor: string; more?: boolean; missing?: string[] }
  interface LogLine { time: string; level: string; node: string; component?: string; task?: number; message: string; details?: string }
  interface Tap { tuples: { time: string; task: number; stream: string; fields: string[]; values: string[] }[] }
  interface DeadLetters { total: number; letters: DeadLetter[] }
  interface DeadLetter { time: string; source: string; values: Record<string, unknown>; bolt?: string; error: string; attempts: number; not_replayed?: string }
  interface Plan {
    name: string; workers: { node: string; executors: Record<string, number> }[]; reason?: string; replaces?: boolean;
    disturbs?: { name: string; executors: number; evicted?: boolean }[];
  }
}

/** What the address stands for. refresh is called every second while the page is visible. */
interface Page { title: string; refresh(): void; view(): import("./dom.js").Content }

interface JSON { rawJSON?(text: string): unknown }
