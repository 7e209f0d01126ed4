"""Ads that come from a file and not from a pool: saved output, or an event log replayed."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from roost.classads import ClassAd
from roost.config.ad_dumps import read_dump
from roost.jobs.epochs import EPOCH, TYPE_ATTRIBUTE
from roost.protocol.messages.requests import Selection

from ..output.printers import style_of
from .job_selection import selector
from .options import ParsedFlag


class SavedAds:
    """Ads from a file, behind the same query methods as a `Pool`."""

    def __init__(self, ads: list[ClassAd], now: float | None = None) -> None:
        self._ads = ads
        self.now = time.time() if now is None else now

    @classmethod
    def read(cls, given: ParsedFlag) -> "SavedAds":
        """The file that a flag names: an event log for -userlog, else ads. "-" is standard input."""
        path = given.values[0]
        if given.name == "userlog":
            from .event_replay import ads_from_log

            return cls(ads_from_log(path))
        return cls(read_dump(path, style_of(given)))

    def jobs(
        self, selection: Selection, attributes: Sequence[str] | None = None, limit: int | None = None
    ) -> Iterator[ClassAd]:
        return islice(self._matching(self._ads, selection), limit)

    def factories(
        self, selection: Selection, attributes: Sequence[str] | None, limit: int | None
    ) -> Iterator[ClassAd]:
        """The ads that `condor_q -factory -long` saved."""
        saved = (ad for ad in self._ads if "JobMaterializeNextProcId" in ad)
        return islice(self._matching(saved, selection), limit)

    def history(
        self,
        selection: Selection,
        attributes: Sequence[str] | None,
        limit: int | None,
        forwards: bool,
        epoch_types: Sequence[str] = (),
    ) -> Iterator[ClassAd]:
        ads: Iterable[ClassAd] = self._ads if forwards else reversed(self._ads)
        if epoch_types:  # HTCondor 23.9 wrote no type in its records.
            ads = (ad for ad in ads if ad.get(TYPE_ATTRIBUTE, EPOCH) in epoch_types)
        return islice(self._matching(ads, selection), limit)

    def ads(self, my_type: str, constraint: str, attributes: Sequence[str] | None) -> list[ClassAd]:
        """A file is taken to hold the type of ad that is asked for."""
        return list(self._matching(self._ads, Selection(constraint=constraint)))

    def _matching(self, ads: Iterable[ClassAd], selection: Selection) -> Iterator[ClassAd]:
        is_selected = selector(selection)
        return (ad for ad in ads if is_selected(ad, self.now))
