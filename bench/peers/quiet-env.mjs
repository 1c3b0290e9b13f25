// Workers get this environment and nothing else, so they see no keys and report to nobody.
// NODE_ENV matters: outside production, importing @voltagent/core fetches a model catalogue.
export const QUIET_ENV = {
  NODE_ENV: "production",
  NODE_NO_WARNINGS: "1",
  MASTRA_TELEMETRY_DISABLED: "1",
  MASTRA_OFFLINE: "1",
  MASTRA_AUTO_REFRESH_PROVIDERS: "false",
  LANGSMITH_TRACING: "false",
  LANGCHAIN_TRACING_V2: "false",
  OTEL_SDK_DISABLED: "true",
  DO_NOT_TRACK: "1",
};
