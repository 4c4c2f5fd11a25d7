"""Short names for sets of settings."""

from collections.abc import Sequence

from fastwam.reports.identity import Settings
from fastwam.reports.text import count


def differing_keys(variants: Sequence[Settings]) -> list[str]:
    keys = dict.fromkeys(key for settings in variants for key in settings)
    return [key for key in keys if len({settings.get(key) for settings in variants}) > 1]


def label_all(variants: Sequence[Settings], section: str) -> list[str]:
    """Name each variant by the class of its `section`, and the fewest keys that set it apart.

    A label counts the differences that it leaves out, so that nobody credits them to its keys.
    """
    target = f"{section}._target_"
    classes = [settings.get(target, f"no {section}").rpartition(".")[2] for settings in variants]
    labels = list(classes)
    for name in set(classes):
        kin = {i: settings for i, settings in enumerate(variants) if classes[i] == name}
        differing = differing_keys(list(kin.values()))
        shown = _fewest_keys(list(kin.values()), differing)
        more = f" (+{len(differing) - len(shown)} more)" if len(shown) < len(differing) else ""
        for index, settings in kin.items():
            pairs = [_pair(key, settings, section) for key in shown]
            labels[index] = ", ".join([name, *pairs]) + more
    return labels


def describe_difference(settings: Settings, others: Sequence[Settings]) -> str:
    """Say how `settings` differ from the nearest of `others`."""
    keys = min((differing_keys([settings, other]) for other in others), key=len, default=[])
    keys.sort(key=lambda key: not key.endswith("._target_"))
    text = ", ".join(f"{key}={settings.get(key, 'null')}" for key in keys[:2])
    return text if len(keys) <= 2 else f"{text} and {count(len(keys) - 2, 'other')}"


def _fewest_keys(variants: Sequence[Settings], keys: list[str]) -> list[str]:
    """Add, one by one, the key that tells most variants apart, and prefer one that all have."""
    chosen: list[str] = []

    def told_apart(by: list[str]) -> int:
        return len({tuple(settings.get(key) for key in by) for settings in variants})

    def merit(key: str) -> tuple[int, bool, bool]:
        is_kind = key.endswith(("._target_", ".type", ".mode", "wrappers"))
        return told_apart([*chosen, key]), is_kind, all(key in s for s in variants)

    while told_apart(chosen) < told_apart(keys):
        chosen.append(max(keys, key=merit))
    return sorted(chosen, key=keys.index)


def _pair(key: str, settings: Settings, section: str) -> str:
    return f"{key.removeprefix(f'{section}.')}={settings.get(key, 'null')}"
