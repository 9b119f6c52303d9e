// The scripts share one scope, in the order that the server joins them. These are its libraries and the server's replies.

declare const preact: typeof import("preact");
declare const preactHooks: typeof import("preact/hooks");
declare const uPlot: typeof import("uplot");
type Children = import("preact").ComponentChildren;

type Route = { page: string; view: string; task: string; project: string; filter: string };
type Live<T> = { data?: T; error?: Error };
type ArtifactKind = "file" | "log" | "diff";

// `scripts/lint` generates this module from the Rust types of the replies.
type Schemas = import("./schemas").Schemas;
/** The dashboard never asks for a task or a message in pieces. */
type Task = Exclude<Schemas["task_get"], { size: number }>;
type Message = Exclude<Schemas["message_get"], { size: number }>;
type Replies = Omit<Schemas, "task_get" | "message_get"> & { task_get: Task; message_get: Message };

type Place = Replies["about"];
type Mission = Replies["mission_list"]["missions"][number];
type Measure = keyof Mission["limit"];
type Budget = Mission["limit"];
type TaskRow = Replies["status"]["missions"][number]["tasks"][number];
type CheckRun = NonNullable<Task["evidence"]>["checks"][number];
type Review = NonNullable<Task["verified"]>;
type Timeline = Replies["mission_timeline"];
type Span = Timeline["spans"][number];
type SpendingBucket = Timeline["spending"][number];
type Share = Replies["usage"]["total"];
type Session = Replies["session_list"]["sessions"][number];
type Turn = Replies["session_show"]["turns"][number];
type TurnFiles = Replies["session_files"]["turns"][number];
type Day = Replies["spending_days"]["days"][number];
/** What the token may do. One with a scope cannot see or change what spans projects. Only `hcx ui` has files. */
type Powers = { writes: boolean; steers: boolean; seesAll: boolean; administers: boolean; hasFiles: boolean };
type Item = Replies["inbox_list"]["items"][number];
type Limit = Omit<Replies["limit_list"]["limits"][number], "is_estimate">;
type Story = Replies["task_show"];
/** The fields of a policy's request that say what was tried. Each gate has some of them. */
type PolicyRequest = Partial<Record<"tool" | "command" | "input" | "step" | "role" | "model" | "effort", string>> & {
  paths?: string[];
  changes?: { path: string }[];
};
