"""Checks designs and builds for crash safety. The command line is the only public interface."""
