"""What of a job's ad only its owner and the super users see: its environment, and the secrets in its URLs.

Everything that shows a job to someone else, or evaluates someone else's expression on it, uses `public_ad`.
"""

import re

from roost.classads import ClassAd, Expr

from .file_transfer import without_secrets

_COPY_PREFIXES = ("", "match_exp_", "submit_", "match_exp_submit_", "orig", "orig_")
"""Under these, $$() expansion, spooling and transforms keep a copy of an attribute."""
_SINGLE_URLS = (
    *("cmd", "in", "out", "err", "outputdestination", "checkpointdestination"),
    *("containerimage", "containerimagefullpath", "singularityimage"),
)
_PLUGIN_REPORTS = tuple(
    f"{way}plugin{what}" for way in ("input", "output") for what in ("resultlist", "invocations")
)
_ENVIRONMENTS = tuple(f"{program}{key}" for program in ("", "pre", "post") for key in ("environment", "env"))
_URL_PATTERNS = {
    **dict.fromkeys(("transferinput", "commoninputfiles"), "://[^,]*"),
    "transferplugins": "://[^;]*",
    "transferoutputremaps": r"://(?:\\.|[^;])*",
    **dict.fromkeys(_SINGLE_URLS + _PLUGIN_REPORTS, "://.*"),
}
_URLS = {
    prefix + key: re.compile(pattern, re.DOTALL)
    for key, pattern in _URL_PATTERNS.items()
    for prefix in _COPY_PREFIXES
}
_PAUSE_REASON = "jobmaterializepausereason"
"""It may quote a row or a line of the submit file."""
_HIDDEN = frozenset(prefix + key for key in _ENVIRONMENTS for prefix in _COPY_PREFIXES) | {_PAUSE_REASON}
_ARGUMENTS = frozenset(prefix + key for key in ("arguments", "args") for prefix in _COPY_PREFIXES)
_INSERT_ENV = re.compile(r"-insert_?env\b.*", re.IGNORECASE | re.DOTALL)
"""DAGMan's arguments repeat the variables that `condor_submit_dag -insert_env` gave it."""

PRIVATE_KEYS = _HIDDEN.union(_URLS, _ARGUMENTS)
"""The lower-case names of the attributes that `public_ad` may drop or change."""


def public_ad(ad: ClassAd, public_parent: ClassAd | None = None) -> ClassAd:
    """The ad as other users see it. An ad with nothing to hide is returned itself, so do not change it.

    Pass `public_parent` to reuse the public form of a cluster's ad for each of its jobs.
    """
    if public_parent is None and ad.parent is not None:
        public_parent = public_ad(ad.parent)
    secret = [key for key in PRIVATE_KEYS.intersection(ad.attrs) if may_be_secret(key, ad.attrs[key])]
    if not secret and public_parent is ad.parent:
        return ad
    public = ad.copy()
    public.parent = public_parent
    for key in secret:
        if key in _HIDDEN or not isinstance(value := ad.attrs[key], str):
            public.pop(key)
        elif key in _ARGUMENTS:
            public.attrs[key] = _INSERT_ENV.sub("...", value)
        else:
            public.attrs[key] = _URLS[key].sub(lambda url: without_secrets(url[0]), value)
    return public


def may_be_secret(key: str, value: object) -> bool:
    if key in _HIDDEN:
        return True
    if key in _ARGUMENTS:
        return type(value) is str and _INSERT_ENV.search(value) is not None
    return "://" in value if type(value) is str else type(value) is Expr and b"://" in value.wire
