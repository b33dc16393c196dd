"""Benchmarks. They print figures; they assert nothing about speed."""
