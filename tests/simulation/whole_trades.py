"""Invariant 22: a trade is whole. It goes by the records on the nodes, which outlive a restart."""

from tests.simulation.facts import LAG, require


class WholeTrades:
    def __init__(self, run):
        self.run, self.hosts = run, run.world.workloads.hosts
        self.begun = set()  # the trades that have evicted a pod, or said that they would
        self.broken_at = {}  # by trade: when a node of it was first seen without its record

    @property
    def now(self):
        return self.run.world.clock.now

    def node_changed(self, before, node):
        trade = _trade_of(node)
        if trade and trade.begun:
            self.begun.add(_key(trade))
        if trade and not _trade_of(before):
            message = f"{node.name}'s trade is begun again on the facts that it failed on"
            require(before.marks.called_off != trade.id, 22, message)

    def after_step(self):
        trades = filter(None, (_trade_of(host.node) for host in self.hosts.values() if host.alive))
        for trade in trades:
            if _key(trade) not in self.begun and (missing := self._missing_from(trade)):
                since = self.broken_at.setdefault(_key(trade), self.now)
                due = max(since, self.run.troubled_at, self.run.nodes_hurt_at) + LAG
                require(self.now < due, 22, f"a trade goes on without {missing[0]}")

    def _missing_from(self, trade):
        nodes = {name: self.hosts[name].node for name in trade.going if name in self.hosts}
        carried = {name for name, node in nodes.items() if _key(_trade_of(node)) == _key(trade)}
        return [name for name in trade.going if name not in carried]


def _trade_of(node):
    return node.marks.drain and node.marks.drain.trade


def _key(trade):
    return trade and (trade.id, trade.at)
