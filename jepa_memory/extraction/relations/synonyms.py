"""Words that say the same. A sentence encoder cannot tell them from opposites: "left" is as close to "right"."""

# In each group the first entry stands for the rest; "_" joins a phrase.
_KIN = """mother mom mum mommy mummy mama mam|father dad daddy papa
    parents mum_and_dad mom_and_dad mother_and_father folks|grandmother grandma granny gran nan nana
    grandfather grandpa granddad grandad|husband hubby|boyfriend bf|girlfriend gf|child children kid
    grandchild grandchildren grandkid|brother bro|sister sis|aunt auntie aunty|boss manager supervisor
    colleague coworker co_worker workmate|roommate flatmate housemate|friend pal buddy|dog doggy pooch|puppy pup
    cat kitty"""
_THINGS = """bike bicycle cycle cyclist|motorbike motorcycle|car automobile|truck lorry lorries|apartment flat
    house home|movie film|tv television telly|phone mobile cellphone cell_phone mobile_phone smartphone
    computer pc|photo photograph picture pic|vacation holiday annual_leave|football soccer
    university uni college|shop store|garden yard backyard|sofa couch|fridge refrigerator
    plane airplane aeroplane|subway metro|taxi cab|petrol gasoline|math maths mathematics|doctor gp physician
    vet veterinarian|lawyer attorney solicitor|developer dev programmer coder|phd doctorate
    salary wage income earn|class lesson course|exam examination|glasses spectacles specs eyeglasses
    contacts contact_lenses|medicine medication meds|pill tablet|surgery operation|vaccine jab vaccination
    stomach tummy belly|hypertension high_blood_pressure|celiac coeliac|cilantro coriander|eggplant aubergine
    zucchini courgette|shrimp prawn|cookie biscuit|candy sweets|vegetable veg veggies|dinner supper
    alcohol booze|vegetarian veggie|surname last_name family_name|town hometown|ocean sea|trash rubbish garbage
    toilet loo|company firm|trip journey|birthday bday|citizen citizenship nationality|fluent fluently
    member belong membership|sibling brothers_or_sisters brothers_and_sisters|shoe footwear|email e_mail
    internet broadband wifi|problem issue trouble difficulty struggle|mile mi|gym fitness_centre|ticket pass
    club society|nursery daycare preschool|pharmacy chemist drugstore|pants trousers|diaper nappy|stroller pram
    flu influenza|resume cv|principal headteacher|semester term|show series
    lease tenancy|licence license|patch plot|nearsighted short_sighted near_sighted myopic|farsighted long_sighted
    bloodtype blood_type blood_group|l1 native_language first_language mother_tongue|walk on_foot
    goalkeeper goalie in_goal
    postcode zip_code post_code|cinema movie_theater movie_theatre|lift elevator|jumper sweater|trainers sneakers
    torch flashlight|motorway highway freeway|graduate grad|therapist counsellor counselor|stove hob cooker
    food cuisine|autumn fall|wardrobe closet|tap faucet|hayfever hay_fever"""
_ACTS = """like love enjoy adore fond fan keen into lover|have own possess hold has had got get owner suffer
    start begin began begun|finish end complete|buy purchase bought|live reside based|call name known_as
    work job employed|study major learn learnt
    fear afraid scared scare terrified terrify frightened frighten phobia petrified
    want would_like wish hope aim dream|raise grew_up grow_up brought_up bring_up|born birth
    marry married wedding wed|give donate gave|go attend went|run jog ran|hike trek
    save put_aside putting_aside putting_money_aside|exercise work_out workout|fix repair mend|speak talk spoke
    remove taken_out|die passed_away dead|move relocate|wake get_up wake_up|look_after care_for take_care_of
    can know_how_to able_to|allergy allergic|intolerant intolerance|diabetes diabetic|asthma asthmatic
    dyslexia dyslexic|autism autistic|anxiety anxious|teach taught|eat ate|drink drank|drive drove|write wrote
    pay paid|build built|make made|take took taken|ride rode|swim swam|fly flew|meet met|break broke broken
    keep kept|expire run_out runs_out|visit been_to|pregnant expecting_a_baby expecting|sing sang|win won
    see saw seen|depart leave|volunteer help_out|search look_for looking_for hunting seeking"""
_QUALITIES = """big large huge|small little tiny|old elder eld|oldest eldest|quick fast|short brief concise
    sick ill unwell
    bad badly poor terrible awful|noisy loud|cheap inexpensive|hard difficult tough|near close_to nearby
    alone by_myself on_my_own solo|remote remotely from_home|freelance self_employed|until till til|day daily
    week weekly|month monthly|year yearly annual annually|night nightly|often regularly frequently
    usually normally generally typically mostly|favorite favourite fave fav|color colour|gray grey|center centre
    theater theatre|neighbor neighbour|program programme|meter metre|liter litre|kg kilo kilogram
    km kilometer kilometre|minute min mins|hour hr hrs|dollar $ usd bucks|euro € eur|pound £ lb lbs quid
    percent % per_cent|1 once first|2 twice pair second|3 third|4 fourth|5 fifth|6 sixth|7 seventh|8 eighth
    9 ninth|10 tenth|12 dozen|january jan|february feb|august aug|september sep sept
    october oct|november nov|december dec"""

SYNONYMS = [
    [entry.replace("_", " ") for entry in group.split()]
    for table in (_KIN, _THINGS, _ACTS, _QUALITIES)
    for line in table.splitlines()
    for group in line.split("|")
]
