"""What each row of the race should come to: at most this multiple of a peer's figure."""

TARGETS = {
    "work: call to next request, first (ms)": (1, "claude"),
    "work: call to next request, later (ms)": (0.5, "claude"),
    "work: CPU (s)": (1, "claude"),
    "start: spawn to echo (ms)": (0.5, "codex"),
    "start: spawn to first request (ms)": (1, "claude"),
    "argument: spawn to request (ms)": (0.9, "claude"),
    "oneshot: wall time (ms)": (1, "claude"),
    "idle: CPU (% of a core)": (0.2, None),
    "idle: PSS at rest (MB)": (0.4, "claude"),
    "idle: key echo p95, at rest (ms)": (1, "claude"),
    "submit: Enter to request, first turn (ms)": (0.25, "claude"),
    "submit: Enter to request, later turns (ms)": (0.25, "claude"),
    "stream: CPU (s)": (0.6, "claude"),
    "stream: last chunk to screen (ms)": (0.5, "claude"),
    "typing: key echo p95, while streaming (ms)": (0.8, "claude"),
    "stream: terminal output (KB)": (1, "claude"),
    "stream: PSS afterwards (MB)": (0.4, "claude"),
    "cancel: Esc to disconnect, 1000 chunks/s (ms)": (0.7, "codex"),
    "history: continue to last message and echo (ms)": (0.8, "claude"),
    "history: key echo p95, long history (ms)": (1, "claude"),
    "history: Enter to request (ms)": (0.33, "claude"),
    "history: PSS after continuing (MB)": (0.4, "claude"),
}


def verdict(row, medians):
    """`medians` has the row's figure by app."""
    if row not in TARGETS or "tiller" not in medians:
        return ""
    factor, peer = TARGETS[row]
    if peer and peer not in medians:
        return f"needs {peer}"
    limit = factor * medians[peer] if peer else factor
    rule = f"{factor:g} x {peer} = {limit:.4g}" if peer else f"{limit:g}"
    return f"{rule}: {'met' if medians['tiller'] <= limit else 'MISSED'}"
