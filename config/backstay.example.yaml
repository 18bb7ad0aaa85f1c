# yaml-language-server: $schema=backstay.schema.json
#
# Copy this to backstay.yaml, edit it, and run `backstay check`.
# Only providers and routes are required; all else here is at its default.
# The reference is docs/configuration.md.

listen: 127.0.0.1:8787

providers:
  # A provider named after a preset knows its address, formats and key variable.
  anthropic:
    api_key: ${ANTHROPIC_API_KEY}     # or api_key_file, which is read again when it changes
  openai:
    api_key: ${OPENAI_API_KEY}
  local:
    api: [chat, responses, messages]  # the formats that this server speaks
    base_url: ${LOCAL_LLM_URL:-http://127.0.0.1:8080/v1}
    headers: {x-team: search}
    forward_auth: false               # true: pass on the caller's own credential
    trust_end_marker: false           # true: for a server that sends no finish reason

# The first route that matches the client's model takes the request. Its first target is the
# primary. A request is translated for a target that does not speak its format.
routes:
  - name: coding
    model: "claude-*"
    delivery: live                    # whole: hold each answer until it is complete
    hedge_after: null                 # a duration: start the next target beside a silent one
    targets:
      - provider: anthropic           # no model: the one that the client asked for
      - provider: local
        model: qwen3-coder
        max_output_tokens: 16000      # a cap on what the client asks for
        params: {top_k: null}         # body fields to set; null removes one
        continuation: none            # prefill or prompt: finish a text that broke elsewhere
        timeouts: {first_token: 5m}

  - name: general
    model: ["gpt-*", "o[0-9]*"]
    targets:
      - provider: openai
      - provider: local
        model: qwen3-coder

sticky:
  threshold: 4        # this many rescues
  window: 15m         # within this time pin a session to its rescuer
  ttl: 1h             # for this long; or `never`, for no end

retry:
  attempts: 2         # per target, the first included
  # backoff: 250ms    # left unset, a first retry does not wait while a healthy target is next
  max_wait: 5s        # a longer Retry-After moves on to the next target

timeouts:
  connect: 5s
  # first_token: 2m   # left unset, a chat request with a high reasoning_effort gets 5m
  idle: 5m            # between two pieces of content
  unstreamed: 4m
  response: 10m       # for the last target left, in place of first_token and unstreamed
  drain_delay: 0s     # after SIGTERM: still accept requests for this long,
  drain: 30s          # then give them this long to finish

breaker:              # `breaker: null` turns it off
  failures: 5         # after this many failed requests in a row, a target is passed over
  cooldown: 15s       # until a trial request

heartbeat: 10s        # keeps a silent stream alive

limits:
  body: 64MiB
  event: 16MiB
  buffered: 1GiB      # all requests together
  concurrent: 4096

sessions:
  infer: true         # with no session header, recognise a conversation by its start
  retention: 7d
  max: 100000
  max_turns: 50       # kept for each session
  keep_partial: true  # keep the text of an answer that was cut short

admin:
  token: null         # null: one is generated, and the backstay command finds it
  tokens: {}          # NAME: {token, role}, where role is viewer, approver or admin
  metrics_token: null # reads only /metrics, which needs a token once there are clients
  listen: null        # a second HOST:PORT for /admin, /console and /metrics

# To hold dangerous tool calls for a person (see docs/approvals.md):
# approvals:
#   presets: [shell]

hooks: []             # webhooks and Python hooks; see docs/hooks.md
notify: []            # messages for people, as in [{url: "${SLACK_URL}"}]; see docs/notify.md
public_url: null      # where a phone reaches the proxy, for the link that decides a held call

state: null           # a SQLite file, a Redis URL or `memory`; null: backstay.db in the user's state folder

# To listen beyond loopback, add clients (see backstay.company.yaml) or set this to true.
allow_anonymous: false
allowed_origins: []   # web pages that may call the proxy, such as https://app.example.com
