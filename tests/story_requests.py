"""Requests as people type them, for the rules in Python and those in the playground."""

WANTED = [  # a request, and what it asks for
    ("A bedtime story for my daughter Zoë", "Zoë"),
    ("a girl named Amelia and her dog Biscuit", "girl Amelia dog Biscuit"),
    ("May I have a story about Will and May?", "Will May"),
    ("Will you tell me about D'Arcy and Mary-Jane's kite", "D'Arcy Mary-Jane"),
    ("use the words love & share", "love share"),
    ("Words: kite, soup and moon. Don't forget the cake!", "kite soup moon cake"),
    ("the hero's name is Mia", "Mia"),
    ("Mia at the beach with sand, shells", "Mia beach sand shells"),
    ("about Mia, slower", "Mia"),
    ("Tell Me A Story About Noah", "Noah"),
    ("now make it longer", ""),
    ("Another one, please. Quickly!", ""),
]
CAPITALS = [  # a request, and what the model reads
    ("tell me a story about amelia", "tell me a story about Amelia"),
    ("olivia and liam's kite", "Olivia and Liam's kite"),
    ("about zephyr and her dog crumpet", "about Zephyr and her dog Crumpet"),
    ("one for zephyr please", "one for Zephyr please"),
    ("my daughter rose", "my daughter Rose"),
    ("a boy called élan who runs", "a boy called Élan who runs"),
    ("A STORY ABOUT NOAH", "a story about Noah"),
    ("my son will like a rose and a daisy", "my son will like a rose and a daisy"),
    ("about unicorns, a dog barking and lava", "about unicorns, a dog barking and lava"),
]
REFUSALS = [  # a request, what the model reads, and what is refused
    ("a happy story about Noah, nothing scary", "a happy story about Noah", "scary"),
    ("A not too scary story about a ghost", "A story about a ghost", "scary"),
    ("Max, but don’t make it sad. Use cake.", "Max. Use cake.", "sad"),
    ("Mia, no sharks, crabs or rain, with a hat", "Mia, with a hat", "sharks crabs rain"),
    ("Mia with no brother and a cake", "Mia and a cake", "brother"),
    ("No monsters please. About Ben (not sad)", "About Ben", "monsters sad"),
    ("a tale without wolves and bears about Ben", "a tale about Ben", "wolves bears"),
    ("A non-scary story about Ben", "A story about Ben", "scary"),
    ("About Ben, but less sad", "About Ben", "sad"),
    ("About Ben. Leave out the wolf", "About Ben.", "wolf"),
    ("About Ben, anything but ghosts", "About Ben", "ghosts"),
    ("Ben sees no-one, then a cat", "Ben sees no-one, then a cat", ""),
    ("nothing scary", "Tell me a story", "scary"),
    ("a boy who does not like peas", "a boy who does not like peas", ""),
]
