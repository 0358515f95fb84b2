"""Simulated table tennis with exact labels, for the demo and the tests."""

from data.simulator.footage import Simulation, simulate_clip, write_footage

__all__ = ["Simulation", "simulate_clip", "write_footage"]
