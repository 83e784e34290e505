"""The prompt files, and parts of prompts that several roles share. It may import `models`."""
