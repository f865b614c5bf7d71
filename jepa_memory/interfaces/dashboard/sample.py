"""A fictional user to look around with. The text and its labels are model-written."""

from datetime import UTC, datetime, timedelta

from jepa_memory.learning.feedback import SAMPLE_USER
from jepa_memory.memory import Memory

USER = SAMPLE_USER
QUERY = "Suggest a cake recipe"

# What she said, by how many days ago. Facts are extracted from it, so these have sources and a history.
_CHATS = {
    150: ["Hi! My name is Maya. I live in Leeds.", "I work at Harbour Books.", "I love Thai food."],
    95: ["I'm allergic to peanuts. Can you keep that in mind?", "I hate horror films."],
    40: ["Big news: I moved to Porto.", "I now work at Tidewater Maps."],
    3: ["I go swimming every Tuesday.", "I love old jazz records. Where would I find some here?"],
}
_FACTS = {  # each with a question that needs it, or none
    "health": {
        "Dairy gives me stomach cramps.": "Is a latte a good idea?",
        "My left knee aches on stairs and steep hills.": "Pick a walking route for Sunday",
        "I get migraines from bright screens at night.": "How should I set up my new monitor?",
        "My doctor says my blood sugar is too high.": "",
        "Birch pollen makes me sneeze all spring.": "Is April a good month for a picnic?",
    },
    "food": {
        "I stopped eating meat six years ago.": "What should I bring to the barbecue?",
        "I bake sourdough bread most weekends.": "",
        "Coriander tastes like soap to me.": "Give me a salsa recipe",
        "I don't drink alcohol.": "Which bar should we go to?",
    },
    "relationships": {
        "My sister Ines is expecting twins.": "I need an idea for a baby gift",
        "My partner Tom works night shifts.": "When can I practise without waking anyone?",
        "My father is hard of hearing.": "Should I phone home or write?",
        "My best friend collects antique teapots.": "What could I look for at the flea market?",
    },
    "travel": {
        "I get seasick even on short ferry rides.": "How should I get to the islands?",
        "I never learned to drive.": "Plan a road trip for me",
        "My passport runs out in four months.": "Can I book Japan for next autumn?",
        "I prefer night trains to flying.": "What's the best way to reach Paris?",
    },
    "work": {
        "I draw hiking maps for a living.": "Write a short bio for a conference",
        "My team meets every morning at nine.": "Find me a slot for the dentist",
        "Speaking in public makes me nervous.": "I was asked to give a wedding toast",
    },
    "finance": {
        "I'm saving for a deposit on a flat.": "What should I do with my bonus?",
        "I keep my fun budget under 80 euros a month.": "Are these concert tickets worth it?",
    },
    "home": {
        "My cat Miso chews every leaf she can reach.": "Which houseplant should I buy?",
        "My flat is on the fourth floor, with no lift.": "Should I collect the sofa myself?",
        "My kitchen has a hob but no oven.": "Can I make a roast for my guests?",
    },
    "hobbies": {
        "I'm learning the clarinet.": "",
        "I read a mystery novel every week.": "Recommend something for the beach",
        "I take Portuguese lessons on Thursday evenings.": "Am I free for the quiz night?",
    },
}


def load(memory: Memory) -> None:
    now = datetime.now(UTC)
    for days, texts in _CHATS.items():
        at = now - timedelta(days=days)
        messages = [{"role": "user", "content": text, "at": at} for text in texts]
        memory.observe(messages, user=USER, session=f"sample-{days}")
    memory.archive(user=USER)
    facts = [(category, text, question) for category, each in _FACTS.items() for text, question in each.items()]
    for number, (category, text, question) in enumerate(facts):
        at = now - timedelta(days=5 + number * 37 % 140)  # scattered over the same months
        fact = memory.add(text, user=USER, category=category, at=at)
        if question:
            memory.feedback(question, user=USER, relevant=[fact.id], origin="generated")
