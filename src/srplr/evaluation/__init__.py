"""Protocols that measure and compare whole models."""
