import type { NextConfig } from "next";

export default {
  outputFileTracingRoot: import.meta.dirname,
  // Tidemark is a link here, and Next bundles links even if they are in `serverExternalPackages`.
  // With Tidemark from npm, this whole file is `serverExternalPackages: ["tidemark", "@anthropic-ai/sdk"]`.
  webpack(config, { isServer }) {
    const external = ({ request }: { request: string }) =>
      Promise.resolve(/^(tidemark|@anthropic-ai\/sdk)(\/|$)/.test(request) ? `import ${request}` : undefined);
    if (isServer) config.externals.unshift(external);
    return config;
  },
} satisfies NextConfig;
