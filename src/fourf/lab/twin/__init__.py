"""A digital twin: the errors that explain a bench's frames, and what each costs."""
