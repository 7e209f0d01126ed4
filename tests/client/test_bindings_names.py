"""Roost's `htcondor2` and `classad2` have every public name of HTCondor's, with the same parameters."""

import inspect
import os
from enum import EnumType
from importlib import import_module

import pytest

UNSUPPORTED = {
    "credentials and tokens": "CredCheck Placementd Schedd.refreshGSIProxy Credd.add_password"
    " Credd.add_user_cred Credd.add_user_service_cred Credd.check_user_service_creds Credd.delete_password"
    " Credd.delete_user_cred Credd.delete_user_service_cred Credd.get_oauth2_credential",
    "daemons other than Roost's own": "send_alive set_ready_state",
    "a daemon's settings and user maps": "RemoteParam load_a_config_usermap_file reload_config_usermaps",
    "exported jobs": "Schedd.export_jobs Schedd.import_exported_job_results Schedd.unexport_jobs",
    "owned capacity units": "Schedd.create_ocu Schedd.query_ocu Schedd.remove_ocu",
    "user and project records": "Schedd.queryProjectAds "
    + " ".join(
        f"Schedd.{verb}{kind}Rec"
        for verb in ("add", "enable", "disable", "update", "remove")
        for kind in ("User", "Project")
    ),
    "times of usage that are set by hand": "Negotiator.setBeginUsage Negotiator.setLastUsage",
    "machines that change pools": "Startd.rehome",
    "a history of daemons' ads": "Schedd.daemonHistory",
}
"""What Roost has no such thing as, with the names that raise an error to say so."""
NOT_INTERFACE = {
    *("Optional", "htcondor2_impl", "classad2_impl"),  # Imported by HTCondor's own modules.
    *("JobEvent.__init__", "SubmitResult.__init__"),  # Only the bindings make these.
    *("DAGMan.Command", "DAGMan.ContactInfo", "DAGMan.Failure"),  # Marked private by HTCondor.
}


def public_names(owner):
    return [name for name in vars(owner) if not name.startswith("_") or name == "__init__"]


def parameters(function):
    """Each parameter's name, and whether it has a default. None for a function in C, which does not say."""
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return None
    return [
        (each.name, each.default is not each.empty)
        for each in inspect.signature(function).parameters.values()
    ]


def differences(theirs, ours, prefix=""):
    """Yield (name, difference) for the public members of a module or a class."""
    for name in public_names(theirs):
        real, own, full_name = getattr(theirs, name), getattr(ours, name, None), prefix + name
        if full_name in NOT_INTERFACE or isinstance(real, property):
            continue
        if own is None:
            yield full_name, "missing"
        elif hasattr(own, "unsupported"):
            yield full_name, "unsupported"
        elif isinstance(real, EnumType):
            if own.__members__ != real.__members__:
                yield full_name, "other members"
        elif isinstance(real, type):
            yield from differences(real, own, f"{name}.")
        elif parameters(real) not in (None, parameters(own)):
            yield full_name, parameters(own)


@pytest.mark.parametrize(
    ("package", "unsupported"),
    [("classad2", ""), ("htcondor2", " ".join(UNSUPPORTED.values()))],
    ids=["classad2", "htcondor2"],
)
def test_every_name_is_there_with_its_parameters(package, unsupported, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", os.devnull)
    theirs, ours = import_module(package), import_module(f"roost.client.{package}")
    assert dict(differences(theirs, ours)) == dict.fromkeys(unsupported.split(), "unsupported")
    assert set(public_names(theirs)) - NOT_INTERFACE == set(ours.__all__)
