"""condor_advertise: put ads into the collector, or take them out."""

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.client.admin.advertising import GENERIC_UPDATE, advertise
from roost.config.ad_dumps import read_dump

from ..common import job_selection
from ..common.entry import command
from ..common.options import VERSION_FLAG, Flag, Parser

PARSER = Parser(
    "condor_advertise [options] [COMMAND [FILE]]\n"
    "Send the ad in FILE, or on standard input, to the collector. COMMAND is such as UPDATE_AD_GENERIC\n"
    "(the default), UPDATE_MASTER_AD or INVALIDATE_ADS_GENERIC. No job is matched to such an ad.",
    Flag("m|ultiple", help="Send several ads, which blank lines separate"),
    *job_selection.POOL_FLAGS,
    VERSION_FLAG,
    Flag("t|cp u|dp"),
)


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    if len(options.words) > 2:
        raise PARSER.error("condor_advertise takes a command and one file.")
    name, path = (*options.words, *(GENERIC_UPDATE, "-")[len(options.words) :])
    if not (ads := read_dump(path, None)):
        raise UserError(f"There is no ad in {'standard input' if path == '-' else path}.")
    if "multiple" not in options:
        ads = [ClassAd(dict(pair for ad in ads for pair in ad.items()))]
    with job_selection.open_pool() as pool:
        advertise(pool, ads, name)
    print(f"Sent {len(ads)} of {len(ads)} ad{'s' if len(ads) > 1 else ''} to the collector.")
    return 0


main = command(run)
