// The members of the native API's replies that the console reads. /openapi.json has them all.

export interface Resources {
  vcpu: number;
  memory_mib: number;
  disk_mib: number;
}

export interface Key {
  id: string;
  tenant: string;
  name: string;
  admin: boolean;
  hint: string;
  created_at: string;
}

export interface Caller {
  key: Key;
  server: { version: string; runtime: string; isolation: "kvm" | "emulated" };
}

export interface Sandbox {
  id: string;
  name: string | null;
  state: string;
  metadata: Record<string, string | number | boolean>;
  conditions: { condition_type: string; message: string }[];
  template: string;
  forked_from: string | null;
  runtime: string;
  isolation: "kvm" | "emulated";
  effective_resources: Resources;
  expires_at: string | null;
  idle_action: string | null;
  created_at: string;
}

export interface Operation {
  state: string;
  target_id: string;
  completed_at: string | null;
  terminal_error: { message: string } | null;
}

export interface Sample {
  time: string;
  cpu_percent: number;
  memory_used_bytes: number;
  memory_total_bytes: number;
  disk_used_bytes: number;
  disk_total_bytes: number;
}

export interface Usage {
  sandbox_id: string;
  samples: Sample[];
}

export interface Session {
  id: string;
  attach: { url: string; token: string };
}

export type Frame =
  | { type: "attached" | "process_started" | "resync_required" }
  | { type: "stdout"; seq: number; data_base64: string }
  | { type: "input_accepted"; seq: number }
  | { type: "process_exited"; exit_code: number }
  | { type: "error"; message: string; retryable: boolean; details?: { value: string }[]; seq?: number }
  | { type: "closed"; reason: string };

export interface Entry {
  path: string;
  name: string;
  file_type: "file" | "directory" | "symlink" | "other";
  size_bytes: number;
  mode: number;
  modified_at: string;
  symlink_target: string | null;
}

export interface Snapshot {
  id: string;
  sandbox_id: string;
  label: string | null;
  retention_tier: "manual" | "rolling" | "lasting";
  size_bytes: number;
  created_at: string;
}

export interface Rule {
  domain?: string;
  wildcard_domain?: string;
  ip?: string;
  cidr?: string;
  ports?: number[];
  methods?: string[];
  path_prefix?: string;
}

export interface Policy {
  egress: { default_action: "allow" | "deny"; allow?: Rule[]; deny?: Rule[] };
}

export interface Decision {
  id: string;
  time: string;
  action: string;
  sandbox_id: string;
  protocol?: string;
  host?: string;
  port?: number;
  method?: string;
  path?: string;
  rule?: string;
  secret?: string;
  reason?: string;
  count?: number;
}

export interface Release {
  reference: string;
  tags: string[];
  content_hash: string;
  built_at: string;
  artifact_size_bytes: number;
  resources: Resources;
}

export interface Template {
  name: string;
  description: string | null;
  built_in: boolean;
  tags: string[];
  variants: Release[];
  updated_at: string;
}

export interface Build {
  id: string;
  name: string;
  state: string;
  digest: string | null;
  failure: { message: string; line: number | null } | null;
  steps_run: number;
  steps_cached: number;
  created_at: string;
  finished_at: string | null;
}

export interface BuildLine {
  time: string;
  source: "build" | "output";
  text: string;
}

export interface Pool {
  tenant: string | null;
  template: string;
  resources: Resources;
  state: "no_release" | "preparing" | "filling" | "full";
  size: number;
  ready: number;
}

export interface Secret {
  id: string;
  name: string;
  hosts: string[];
  version: number;
  rate_limit_per_minute: number | null;
  expires_at: string | null;
  updated_at: string;
}
