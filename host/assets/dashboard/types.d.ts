// The scripts share one scope, in the order that the server joins them. These are its libraries and the server's replies.

declare const preact: typeof import("preact");
declare const preactHooks: typeof import("preact/hooks");
declare const uPlot: typeof import("uplot");
type Children = import("preact").ComponentChildren;

type Measure = "tokens" | "cost_usd" | "wall_seconds" | "tool_calls" | "children";
type Budget = Partial<Record<Measure, number>>;
type Route = { page: string; view: string; task: string };

interface Place { version: string; scope: string; stamp: string; toolsets: string[]; token?: { name: string; access: string } }
interface Mission {
  mission_id: string; state: string; version: number; objective: string; director: string; hooks: boolean;
  counts: Record<string, number>; limit: Budget; used: Budget;
}
interface TaskRow {
  task_id: string; parent_task_id?: string; name: string; state: string; role: string; attempt: number; holder?: string;
  model: string; effort: string; actual_model?: string; depends_on: string[]; waiting_for?: { task_id: string }[];
  note?: string; limit: Budget; used: Budget;
}
interface CheckRun { name: string; passed: boolean; exit_code?: number; seconds: number; output: string }
interface Review { by: string; notes?: string }
interface Task {
  task_id: string; name: string; state: string; role: string; risk: string; model: string; effort: string;
  actual_model?: string; attempt: number; max_attempts: number; holder?: string; reason?: string; objective: string;
  done_criteria?: string[]; checks?: string[]; writes?: string[]; inputs?: string[];
  dependencies?: { task_id: string; name: string; state: string }[];
  rejections?: { attempt: number; by: string; notes: string; failed_check?: CheckRun }[];
  candidate?: { producer: string; summary: string; files?: { path: string; sha256: string }[]; artifacts?: string[]; unresolved?: string[] };
  evidence?: { checks: CheckRun[] }; checked?: Review; verified?: Review;
}
interface Span { task_id: string; agent: string; duty: string; from: number; to?: number; ending?: string }
interface Stretch { at: number; role: string; model: string; tokens: number; cost_micro_usd: number }
interface Timeline { from: number; to: number; spans: Span[]; spending: Stretch[] }
interface Share { name: string; tokens: number; cached_tokens: number; tool_calls: number; cost_usd?: number }
interface Memory { memory_id: string; citation: string; kind?: string; text: string; by: string; at: string }

interface Replies {
  about: Place;
  scope_list: { scopes: string[] };
  mission_list: { missions: Mission[] };
  status: { missions: (Mission & { tasks: TaskRow[] })[] };
  mission_timeline: Timeline;
  usage: { total: Share; by_role: Share[]; by_model: Share[] };
  task_get: Task;
  log: { events: { seq: number; at: string; actor?: string; kind: string; data: { text?: string } }[] };
  artifact_get: { text?: string; size: number; next_offset?: number };
  policy_log: {
    decisions: {
      id: number; at: string; mission_id?: string; task_id?: string; caller: string; policy: string; enforced: boolean;
      verdict: string; rule?: string; message?: string;
    }[];
  };
  agent_list: { agents: { name: string; label?: string; online: boolean; unread: number; working_on?: string[]; last_seen: string; mode?: string; ended?: string }[] };
  bus_activity: { messages: { message_id: string; from: string; to: string; type: string; state: string; sent_at: string; text: string }[] };
  memory_list: { memories: Memory[] };
  handoff_list: {
    handoffs: { revision: number; objective: string; state: string; next_steps: string[]; branch?: string; by: string; at: string; acknowledged_by?: string[] }[];
  };
  review_memory: unknown;
  mission_set_budget: Mission;
  mission_set_paused: Mission;
  mission_close: unknown;
  task_set_budget: unknown;
}
