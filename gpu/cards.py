"""NVIDIA's figures for the cards that recipes can be compiled for."""

from typing import NamedTuple


class Card(NamedTuple):
    """Sizes are in bytes. A core is one of the card's streaming multiprocessors."""

    capability: tuple[int, int]
    memory: int
    bandwidth: int
    cache: int
    gigahertz: float
    cores: int
    units_per_core: int
    threads_per_core: int
    shared_per_core: int
    shared_per_block: int

    def description(self) -> str:
        """The card as the text of XLA's `GpuTargetConfigProto`."""
        major, minor = self.capability
        return f"""
            gpu_device_info {{
                cuda_compute_capability {{ major: {major} minor: {minor} }}
                device_memory_size: {self.memory}
                memory_bandwidth: {self.bandwidth}
                l2_cache_size: {self.cache}
                clock_rate_ghz: {self.gigahertz}
                core_count: {self.cores}
                fpus_per_core: {self.units_per_core}
                threads_per_core_limit: {self.threads_per_core}
                shared_memory_per_core: {self.shared_per_core}
                shared_memory_per_block_optin: {self.shared_per_block}
                shared_memory_per_block: 49152
                threads_per_block_limit: 1024
                threads_per_warp: 32
                registers_per_core_limit: 65536
                registers_per_block_limit: 65536
                block_dim_limit_x: 2147483647
                block_dim_limit_y: 65535
                block_dim_limit_z: 65535
            }}
            platform_name: "CUDA"
            dnn_version_info {{ major: 9 minor: 10 }}
        """


CARDS = {
    "H100": Card(
        capability=(9, 0),
        memory=84_942_979_072,
        bandwidth=3_352_320_000_000,
        cache=50 << 20,
        gigahertz=1.98,
        cores=132,
        units_per_core=128,
        threads_per_core=2048,
        shared_per_core=228 << 10,
        shared_per_block=227 << 10,
    ),
    "T4": Card(
        capability=(7, 5),
        memory=15 << 30,
        bandwidth=320_000_000_000,
        cache=4 << 20,
        gigahertz=1.59,
        cores=40,
        units_per_core=64,
        threads_per_core=1024,
        shared_per_core=64 << 10,
        shared_per_block=64 << 10,
    ),
}
