"""What each row of the race should come to: at most this multiple of a peer's figure."""

TARGETS = {
    "start: spawn to echo (ms)": (0.28, "pi"),
    "start: spawn to first request (ms)": (1, "codex"),
    "start: first request (KB)": (0.5, "codex"),
    "oneshot: wall time (ms)": (1, "codex"),
    "idle: CPU (% of a core)": (0.2, None),
    "idle: PSS at rest (MB)": (0.45, "pi"),
    "idle: key echo p95, at rest (ms)": (1.5, "codex"),
    "submit: Enter to request, first turn (ms)": (0.5, "codex"),
    "submit: Enter to request, later turns (ms)": (0.25, "codex"),
    "stream: CPU (s)": (0.3, "codex"),
    "stream: last chunk to screen (ms)": (0.12, "codex"),
    "typing: key echo p95, while streaming (ms)": (0.33, "codex"),
    "cancel: Esc to disconnect, 1000 chunks/s (ms)": (1, "codex"),
    "stream: terminal output (KB)": (0.3, "codex"),
    "stream: PSS afterwards (MB)": (0.4, "pi"),
    "history: continue to last message and echo (ms)": (0.5, "codex"),
    "history: key echo p95, long history (ms)": (1.5, "codex"),
    "history: Enter to request (ms)": (0.33, "codex"),
    "history: PSS after continuing (MB)": (0.45, "pi"),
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
