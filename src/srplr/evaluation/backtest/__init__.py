"""The end of a log replayed in time, with a model beside what could be used in its place."""
