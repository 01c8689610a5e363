"""AWS's prices, fetched in the background. Until they come, the catalogue's stand in."""

import json
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from stepwell_providers.aws import catalogue
from stepwell_providers.aws.api import Api
from stepwell_providers.contract import CloudError
from stepwell_providers.values import Price

_PATIENCE = 0.25  # seconds to wait for a first quote, so that no price is replaced a moment later
_SPOT_LIFE, _ON_DEMAND_LIFE, _FAILURE_LIFE = 30 * 60, 12 * 3600, 5 * 60
# Spot is at most 90% off. Far below that is an emulator's placeholder.
_LEAST_SPOT_SHARE = 0.02
_PRICING_REGION = "us-east-1"  # serves every commercial region's prices
# China bills in yuan, and a spot price does not name its currency. The other partitions that stand
# apart are not known to bill in dollars either.
_NOT_IN_DOLLARS = ("cn-", "eusc-", "us-iso", "eu-iso")
_WITHOUT_PRICE_LIST = (*_NOT_IN_DOLLARS, "us-gov-")
_PLAIN_LINUX = {
    "operatingSystem": "Linux",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}

# Each type's price, and what kept any from being AWS's own.
Answer = tuple[Mapping[str, Price], list[str]]


@dataclass
class _Quote:
    hourly: Mapping[str, float] = field(default_factory=dict)  # by instance type
    problem: str = ""  # why a type may be missing
    expires: float = 0
    fetched: threading.Event = field(default_factory=threading.Event)


class Prices:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._quotes: dict[object, _Quote] = {}
        self._lock = threading.Lock()

    def on_demand(self, region: str, types: Sequence[str]) -> Answer:
        bundled = catalogue.on_demand_prices(region, types)
        if region.startswith(_WITHOUT_PRICE_LIST):
            return bundled, []
        key = region, tuple(types)
        quote = self._quote(key, lambda: self._read_on_demand(region, types), _ON_DEMAND_LIFE)
        return _answer(quote, types, bundled)

    def spot(self, region: str, types: Sequence[str], zones: Sequence[str]) -> Answer:
        """In the dearest of these zones."""
        bundled = catalogue.spot_prices(region, types)
        if region.startswith(_NOT_IN_DOLLARS):
            return bundled, []
        key = region, tuple(types), tuple(zones)
        quote = self._quote(key, lambda: self._read_spot(region, types, zones), _SPOT_LIFE)
        return _answer(quote, types, bundled)

    def _quote(self, key: object, read: Callable[[], dict[str, float]], life: float) -> _Quote:
        with self._lock:
            first = key not in self._quotes
            quote = self._quotes.setdefault(key, _Quote())
            if quote.expires <= time.monotonic():
                quote.expires = time.monotonic() + _FAILURE_LIFE
                threading.Thread(target=_refresh, args=(quote, read, life), daemon=True).start()
        if first:
            quote.fetched.wait(_PATIENCE)
        return quote

    def _read_on_demand(self, region: str, types: Sequence[str]) -> dict[str, float]:
        listed = {name: self._list_prices(region, name) for name in types}
        return {name: max(prices) for name, prices in listed.items() if prices}

    def _list_prices(self, region: str, instance_type: str) -> list[float]:
        terms = {
            **_PLAIN_LINUX,
            "regionCode": region,
            "instanceType": instance_type,
            "tenancy": "Dedicated" if ".metal" in instance_type else "Shared",
        }
        products = self._api.pages(
            _PRICING_REGION,
            "pricing:GetProducts",
            "PriceList",
            ServiceCode="AmazonEC2",
            Filters=[{"Type": "TERM_MATCH", "Field": k, "Value": v} for k, v in terms.items()],
        )
        return [
            hourly
            for product in map(str, products)
            for offer in json.loads(product)["terms"].get("OnDemand", {}).values()
            for rate in offer["priceDimensions"].values()
            if (hourly := float(rate["pricePerUnit"].get("USD", 0))) > 0
        ]

    def _read_spot(
        self, region: str, types: Sequence[str], zones: Sequence[str]
    ) -> dict[str, float]:
        history = self._api.pages(
            region,
            "ec2:DescribeSpotPriceHistory",
            "SpotPriceHistory",
            InstanceTypes=list(types),
            ProductDescriptions=["Linux/UNIX"],
            StartTime=datetime.now(UTC),
        )
        listed = catalogue.on_demand_prices(region, types)
        dearest: dict[str, float] = {}
        for each in history:
            name, hourly = each["InstanceType"], float(each["SpotPrice"])
            least = (listed[name].hourly if name in listed else 0.01) * _LEAST_SPOT_SHARE
            if each["AvailabilityZone"] in zones and hourly > dearest.get(name, least):
                dearest[name] = hourly
        return dearest


def _refresh(quote: _Quote, read: Callable[[], dict[str, float]], life: float) -> None:
    try:
        if hourly := read():
            quote.hourly, quote.expires = hourly, time.monotonic() + life
        quote.problem = "AWS lists none"  # said only of the types that the quote lacks
    except (CloudError, KeyError, ValueError) as error:
        quote.problem = str(error)
    finally:
        quote.fetched.set()


def _answer(quote: _Quote, types: Sequence[str], bundled: Mapping[str, Price]) -> Answer:
    problem = quote.problem  # read first, as it is written last
    quoted = {name: Price(hourly, "cloud") for name, hourly in quote.hourly.items()}
    prices = {**bundled, **quoted}
    listed = ", ".join(name for name in types if name in bundled and name not in quoted)
    unknown = ", ".join(name for name in types if name not in prices)
    problems = [f"only the bundled catalogue can price {listed} ({problem})"] if listed else []
    if unknown:
        problems.append(f"no price is known for {unknown} ({problem}); set hourlyPrice")
    return prices, problems if problem else []
