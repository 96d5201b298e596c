// Generated from the Go source by `make generate`. Do not edit.

export const ranges: readonly (readonly [prefix: string, scope: string])[] = [
  ["0.0.0.0/32", "unspecified"],
  ["0.0.0.0/8", "this-network"],
  ["10.0.0.0/8", "private"],
  ["100.64.0.0/10", "shared"],
  ["127.0.0.0/8", "loopback"],
  ["169.254.0.0/16", "link-local"],
  ["172.16.0.0/12", "private"],
  ["192.0.0.0/29", "service-continuity"],
  ["192.0.0.0/24", "protocol-assignments"],
  ["192.0.2.0/24", "documentation"],
  ["192.31.196.0/24", "as112"],
  ["192.52.193.0/24", "amt"],
  ["192.88.99.0/24", "6to4-relay"],
  ["192.168.0.0/16", "private"],
  ["192.175.48.0/24", "as112"],
  ["198.18.0.0/15", "benchmarking"],
  ["198.51.100.0/24", "documentation"],
  ["203.0.113.0/24", "documentation"],
  ["224.0.0.0/4", "multicast"],
  ["255.255.255.255/32", "broadcast"],
  ["240.0.0.0/4", "reserved"],
  ["0.0.0.0/0", "public"],
  ["::/128", "unspecified"],
  ["::1/128", "loopback"],
  ["64:ff9b::/96", "nat64"],
  ["64:ff9b:1::/48", "nat64"],
  ["100::/64", "discard"],
  ["100:0:0:1::/64", "dummy"],
  ["2001::/32", "teredo"],
  ["2001:2::/48", "benchmarking"],
  ["2001:3::/32", "amt"],
  ["2001:4:112::/48", "as112"],
  ["2001:10::/28", "orchid"],
  ["2001:20::/28", "orchid"],
  ["2001:30::/28", "drone-id"],
  ["2001::/23", "protocol-assignments"],
  ["2001:db8::/32", "documentation"],
  ["2002::/16", "6to4"],
  ["2620:4f:8000::/48", "as112"],
  ["3fff::/20", "documentation"],
  ["5f00::/16", "segment-routing"],
  ["fc00::/7", "unique-local"],
  ["fe80::/10", "link-local"],
  ["fec0::/10", "site-local"],
  ["ff00::/8", "multicast"],
  ["2000::/3", "public"],
  ["::/0", "reserved"],
];

export const legalForms: readonly string[] = ["ab","ag","as","bv","co","company","corp","corporation","gmbh","inc","limited","llc","ltd","oy","plc","pty","sa","sas","spa","srl"];

export const placeholders: readonly string[] = ["unknown","private","reserved","not routed","na","none"];

export const headlines = [
  {
    "when": [
      "own"
    ],
    "tone": "leak",
    "verdict": "leak",
    "headline": "Not protected. This is your own connection",
    "detail": "Sites see the provider that you remembered, so no VPN hides you, unless it runs on that same provider’s network."
  },
  {
    "when": [
      "leak"
    ],
    "tone": "leak",
    "verdict": "leak",
    "headline": "Leak: your own connection shows",
    "detail": "Some of your traffic is hidden, and some shows the network that you asked this browser to remember."
  },
  {
    "when": [
      "machine_leak"
    ],
    "tone": "leak",
    "verdict": "leak",
    "headline": "Leak: some traffic goes around your VPN",
    "detail": ""
  },
  {
    "when": [
      "unmet_expectation"
    ],
    "tone": "mismatch",
    "verdict": "fail",
    "headline": "The connection is not the one that you expect",
    "detail": ""
  },
  {
    "when": [
      "warning_beyond_dns"
    ],
    "tone": "warning",
    "verdict": "warning",
    "headline": "Possible leak: your traffic leaves in more than one way",
    "detail": "If you use a VPN or proxy, some traffic may be going around it. Without one, this can be a second uplink or an IPv6 tunnel."
  },
  {
    "when": [
      "dns_warning"
    ],
    "tone": "warning",
    "verdict": "warning",
    "headline": "Possible leak: your DNS leaves another way than your traffic",
    "detail": "Whoever answers your DNS learns every site you visit. If you use a VPN, that should not be your own provider."
  },
  {
    "when": [
      "unknown"
    ],
    "tone": "unknown",
    "verdict": "inconclusive",
    "headline": "Incomplete: some checks gave no answer",
    "detail": "Silence proves nothing, so this is not a pass. Each line says what is missing."
  },
  {
    "when": [
      "looks_like_home",
      "wants_a_vpn"
    ],
    "tone": "informational",
    "verdict": "warning",
    "headline": "No VPN seems to hide you",
    "detail": "Your address looks like a home or mobile connection, on another network than the one that you remembered. To be hidden, connect a VPN and test again."
  },
  {
    "when": [
      "looks_like_home"
    ],
    "tone": "informational",
    "verdict": "ok",
    "headline": "No VPN seems to hide you",
    "detail": "Your address looks like a home or mobile connection, and your traffic leaves through it. To be hidden, connect a VPN and test again."
  },
  {
    "when": [
      "dns_untested"
    ],
    "tone": "informational",
    "verdict": "inconclusive",
    "headline": "No sign of a leak in web requests, WebRTC or QUIC",
    "detail": "This site cannot test DNS, so your look-ups may still go around a VPN."
  },
  {
    "when": [
      "dns_note"
    ],
    "tone": "informational",
    "verdict": "ok",
    "headline": "Your addresses agree; check who answers your DNS",
    "detail": ""
  },
  {
    "when": [
      "note"
    ],
    "tone": "informational",
    "verdict": "ok",
    "headline": "No sign of a leak, with something to know",
    "detail": ""
  },
  {
    "when": [
      "udp_only"
    ],
    "tone": "informational",
    "verdict": "ok",
    "headline": "This computer’s UDP and its DNS use one network",
    "detail": ""
  },
  {
    "when": [
      "hidden",
      "looks_disguised"
    ],
    "tone": "consistent",
    "verdict": "ok",
    "headline": "No leak found",
    "detail": "Nothing showed the network that you remembered."
  },
  {
    "when": [
      "looks_disguised"
    ],
    "tone": "consistent",
    "verdict": "ok",
    "headline": "Every test saw the same network",
    "detail": "Web requests, WebRTC, QUIC and DNS agree."
  },
  {
    "when": [],
    "tone": "informational",
    "verdict": "ok",
    "headline": "Every test saw the same network",
    "detail": "Web requests, WebRTC, QUIC and DNS agree."
  }
] as const;

export const agents = {
  "systems": [
    {
      "pattern": "\\bAndroid\\b",
      "system": "Android"
    },
    {
      "pattern": "\\b(iPhone|iPad|iPod)\\b",
      "system": "iOS"
    },
    {
      "pattern": "\\bWindows NT\\b",
      "system": "Windows"
    },
    {
      "pattern": "\\bCrOS\\b",
      "system": "ChromeOS"
    },
    {
      "pattern": "\\bMacintosh\\b",
      "system": "macOS"
    },
    {
      "pattern": "\\b(Free|Open|Net)BSD\\b",
      "system": "BSD"
    },
    {
      "pattern": "\\bLinux\\b",
      "system": "Linux"
    }
  ],
  "engines": [
    {
      "only_on": "iOS",
      "pattern": "\\bAppleWebKit/",
      "engine": "WebKit"
    },
    {
      "only_on": "iOS",
      "pattern": "^",
      "engine": ""
    },
    {
      "only_on": "",
      "pattern": "\\bEdge/",
      "engine": ""
    },
    {
      "only_on": "",
      "pattern": "\\b(?:Headless)?Chrome/(\\d+)",
      "engine": "Chromium"
    },
    {
      "only_on": "",
      "pattern": "\\bFirefox/(\\d+)",
      "engine": "Firefox"
    },
    {
      "only_on": "macOS",
      "pattern": "\\bAppleWebKit/",
      "engine": "WebKit"
    }
  ],
  "families": [
    [
      "Windows"
    ],
    [
      "macOS",
      "iOS"
    ],
    [
      "Linux",
      "Android",
      "ChromeOS",
      "BSD"
    ]
  ],
  "mobile": "\\bMobile\\b",
  "edge_or_opera": "\\b(EdgA?|OPR)/",
  "plain_brand": "^(\\W*Not.A.Brand|Chromium|Google Chrome|HeadlessChrome)$"
} as const;
