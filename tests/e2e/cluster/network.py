"""Hosts in namespaces on a private switch. Nothing that they send, name lookups included, can leave it."""

import os
import shutil
import subprocess

import pytest
from harness import HEELER


def require_namespaces():
    if os.geteuid() != 0:
        pytest.skip("making network namespaces needs root")
    for program in ("ip", "mount", "nsenter", "unshare"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    trial = "ip link add name left type veth peer name right && ip link add name switch type bridge"
    command = ["unshare", "--net", "--uts", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", trial]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        pytest.skip(f"cannot make network namespaces here: {result.stderr.strip()}")


class Namespace:
    def __init__(self, lab):
        self.lab = lab
        self.holder = lab.spawn("unshare", "--net", "--uts", "--mount", "sh", "-c", "echo in; exec sleep 1d")
        self.holder.wait_for_output("in\n")
        self.enter = [
            "nsenter",
            f"--target={self.holder.pid}",
            "--net",
            "--uts",
            "--mount",
            f"--wd={lab.folder}",
        ]

    def shell(self, script):
        subprocess.run([*self.enter, "sh", "-ec", script], check=True)

    def spawn(self, *arguments, env=None, **options):
        environment = {"GLOO_SOCKET_IFNAME": "eth0", **(env or {})}
        return self.lab.spawn(*self.enter, *arguments, env=environment, **options)


class Host(Namespace):
    def __init__(self, network, name, number):
        super().__init__(network.lab)
        self.name, self.switch, self.port = name, network.switch, f"port{number}"
        self.address, self.address6 = f"192.0.2.{number}", f"2001:db8::{number}"
        self.hosts_file = self.lab.write(f"etc/hosts{number}", "127.0.0.1 localhost\n")
        services = self.lab.write("etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")
        self.switch.shell(f"""
            ip link add name {self.port} master switch up type veth peer name eth0 netns {self.holder.pid}""")
        self.shell(f"""
            echo {name} > /proc/sys/kernel/hostname
            mount --bind {self.hosts_file} /etc/hosts
            mount --bind {services} /etc/nsswitch.conf
            ip link set lo up
            ip link set eth0 up
            ip address add {self.address}/24 dev eth0
            [ ! -e /proc/net/if_inet6 ] || ip address add {self.address6}/64 dev eth0 nodad""")

    def learn(self, address, *names):
        with self.hosts_file.open("a") as hosts:
            hosts.write(f"{address}\t{' '.join(names)}\n")

    def start(self, *arguments, **options):
        """Start `heeler run` with a report."""
        report = self.lab.folder / f"report{len(self.lab.commands)}.json"
        return self.spawn(HEELER, "run", "--report", report, *arguments, report_path=report, **options)

    def cut(self):
        """Drop this host's packets silently, as a broken switch does."""
        self.switch.shell(f"ip link set {self.port} nomaster")

    def block(self, others, rule, ways=("input", "output")):
        """Have this host's firewall apply a rule to the TCP packets from and to those hosts."""
        if not shutil.which("nft"):
            pytest.skip("nft is not installed")
        addresses = ", ".join(other.address for other in others)
        # The resets that the firewall itself sends must get out.
        sides = {"input": "saddr", "output": "daddr"}
        chains = "".join(
            f"chain {way} {{ type filter hook {way} priority 0\n"
            f"ip {sides[way]} {{ {addresses} }} tcp flags & rst == 0 {rule}\n}}\n"
            for way in ways
        )
        self.shell(f"echo 'table ip cut {{\n{chains}}}' | nft -f -")

    def unblock(self):
        self.shell("nft delete table ip cut")

    def mend(self):
        self.switch.shell(f"ip link set {self.port} master switch")


class Network:
    def __init__(self, lab):
        require_namespaces()
        self.lab = lab
        self.hosts = []
        self.switch = Namespace(lab)
        self.switch.shell("ip link add name switch up type bridge")

    def add(self, *names, known=True):
        """Add hosts. With `known`, their names resolve on every host."""
        added = [Host(self, name, len(self.hosts) + number) for number, name in enumerate(names, 1)]
        self.hosts += added
        for host in self.hosts:
            for other in added if known else []:
                host.learn(other.address, other.name)
        return added
